package lifecycle

import (
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// scrubber knows every secret that kcl does. An error means that it lacks those
// of clouds.yaml; it works all the same.
func (c *Cluster) scrubber() (*redact.Scrubber, error) {
	secrets, err := loginSecrets(c.env.Getenv)
	secrets = append(secrets, c.env.Logins.Secrets()...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.site != nil {
		secrets = append(secrets, c.site.session.Secrets()...)
	}
	return redact.New(append(secrets, savedSecrets(c.store)...)...), err
}

// scrub cleans an error that has evidence. That quotes a journal, where any
// program may have printed a secret.
func (o *Operation) scrub(err error) error {
	described := failure.Describe(err)
	if len(described.Evidence) == 0 {
		return err
	}
	secrets, _ := loginSecrets(o.env.Getenv) // The operation has read clouds.yaml before.
	scrubber := redact.New(slices.Concat(secrets, o.env.Logins.Secrets(), savedSecrets(o.store))...)
	described.Err, described.Evidence = errors.New(scrubber.Text(err.Error())), scrubber.Lines(described.Evidence)
	return &described
}

// loginSecrets lists those of clouds.yaml, the environment and the token cache.
func loginSecrets(getenv func(string) string) ([]string, error) {
	secrets, err := cloud.Secrets(getenv)
	if home, homeErr := state.FindHome(getenv); homeErr == nil {
		secrets = append(secrets, tokenCache(home).Secrets()...)
	}
	return secrets, err
}

func savedSecrets(store *state.Store) []string {
	record := store.Cluster()
	secrets := []string{record.Credential.Secret, record.SSHKey.Private, record.ProxyPassword, strings.TrimPrefix(url.UserPassword("", record.ProxyPassword).String(), ":")}
	secrets = append(secrets, withValues(secretFiles(record.Spec, record.Local))...)
	secrets = append(secrets, record.Spec.Credentials()...)
	// A node keeps its previous settings until it has been updated.
	for _, software := range record.Nodes().Software {
		secrets = append(secrets, record.Spec.WithSoftware(software).Credentials()...)
	}
	secrets = append(secrets, record.Rotation.NextSSHKey.Private)
	for _, credential := range record.Credentials() {
		secrets = append(secrets, credential.Secret)
	}
	for _, key := range record.Encryption.Keys {
		secrets = append(secrets, key.Secret)
	}
	for _, pair := range record.Keys {
		secrets = append(secrets, pair.Key)
	}
	for _, n := range record.Nodes().Members {
		saved := store.Node(n.Name)
		secrets = append(secrets, saved.OneTimeKey.Private, saved.HostKey.Private, saved.NextHostKey.Private)
		for _, pair := range saved.Keys {
			secrets = append(secrets, pair.Key)
		}
	}
	return secrets
}

// secretFiles returns the contents of the user's secret files.
func secretFiles(cluster *spec.Cluster, local map[string]state.LocalFile) (contents []string) {
	for _, pool := range cluster.Pools() {
		for _, f := range pool.Files {
			if f.Secret {
				contents = append(contents, strings.TrimSpace(f.Content+string(local[localKey(f)].Secret)))
			}
		}
	}
	slices.Sort(contents)
	return slices.Compact(contents)
}

// withValues adds the value of each line like NAME=value, which is what a program would print.
func withValues(contents []string) []string {
	assignment := regexp.MustCompile(`(?m)^[\w "'.-]+[=:][ \t]*["']?(\S{6,}?)["']?,?\r?$`)
	for _, content := range contents {
		for _, match := range assignment.FindAllStringSubmatch(content, -1) {
			contents = append(contents, match[1])
		}
	}
	return contents
}

// withoutSecrets is the cluster file without the text that may hold one: that
// of secret files, of commands, of manifests, of the withheld fields, and of credentials in settings.
func withoutSecrets(file *spec.Cluster, withheld []string) *spec.Cluster {
	hide := func(text *string, field string, secret bool) {
		if *text != "" && (secret || slices.Contains(withheld, field)) {
			*text = redact.Placeholder
		}
	}
	return withoutManifests(file.WithoutCredentials()).WithCustom(func(c spec.Custom) spec.Custom {
		for i, f := range c.Files {
			hide(&c.Files[i].Content, f.Field, f.Secret)
		}
		for i, u := range c.Units {
			hide(&c.Units[i].Content, u.Field, false)
			c.Units[i].DropIns = slices.Clone(u.DropIns)
			for j := range u.DropIns {
				hide(&c.Units[i].DropIns[j].Content, dropInField(u, j), false)
			}
		}
		return withoutCommands(c)
	})
}

func withoutCommands(c spec.Custom) spec.Custom {
	for _, commands := range [][]spec.Command{c.PreBootstrap, c.PostBootstrap} {
		for i := range commands {
			commands[i].Run = redact.Placeholder
		}
	}
	return c
}

func withoutText(c spec.Custom) spec.Custom {
	for i := range c.Files {
		c.Files[i].Content = redact.Placeholder
	}
	for i, u := range c.Units {
		c.Units[i].Content, c.Units[i].DropIns = redact.Placeholder, nil
		for _, d := range u.DropIns {
			c.Units[i].DropIns = append(c.Units[i].DropIns, spec.DropIn{Name: d.Name, Content: redact.Placeholder})
		}
	}
	return withoutCommands(c)
}

// shareable is the cluster file without the parts that kcl passes on unread, and
// which may therefore hold anything.
func shareable(file spec.Cluster) spec.Cluster {
	file = *withoutManifests(&file).WithCustom(withoutText)
	file.API.ExtraArgs = maps.Clone(file.API.ExtraArgs)
	for name := range file.API.ExtraArgs {
		file.API.ExtraArgs[name] = redact.Placeholder
	}
	for _, settings := range []*spec.Settings{&file.Kubeadm, &file.Kubelet, &file.KubeProxy, &file.Containerd} {
		keys := spec.Settings{}
		for key := range *settings {
			keys[key] = redact.Placeholder
		}
		*settings = keys
	}
	return file
}
