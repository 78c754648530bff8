package secrets

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// OfLogin lists those of clouds.yaml, the environment and the token cache.
func OfLogin(getenv func(string) string) ([]string, error) {
	secrets, err := cloud.Secrets(getenv)
	if home, homeErr := state.FindHome(getenv); homeErr == nil {
		secrets = append(secrets, session.TokenCache(home).Secrets()...)
	}
	return secrets, err
}

func Saved(store *state.Store) []string {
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
				contents = append(contents, strings.TrimSpace(f.Content+string(local[nodeconfig.LocalKey(f)].Secret)))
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

// Hidden is the cluster file without the text that may hold one: that
// of secret files, of commands, of manifests, of the withheld fields, and of credentials in settings.
func Hidden(file *spec.Cluster, withheld []string) *spec.Cluster {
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
				hide(&c.Units[i].DropIns[j].Content, nodeconfig.DropInField(u, j), false)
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

// Shareable is the cluster file without the parts that kcl passes on unread, and
// which may therefore hold anything.
func Shareable(file spec.Cluster) spec.Cluster {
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

// shortestKnownSecret is a limit because a shorter password turns up in ordinary text by chance.
const shortestKnownSecret = 6

func Known(env session.Env, file *spec.Cluster, proxyPassword string, local map[string]state.LocalFile) []string {
	secrets, _ := OfLogin(env.Getenv) // Offline there may be no clouds.yaml.
	secrets = slices.Concat(secrets, env.Logins.Secrets(), withValues(secretFiles(file, local)), file.Credentials(),
		[]string{env.Getenv(spec.ProxyPasswordVariable), proxyPassword})
	// One of several lines would be matched line by line, and most lines are no secret.
	return slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < shortestKnownSecret || strings.Contains(secret, "\n") })
}

// withoutManifests hides the text of those that are written in the file.
func withoutManifests(file *spec.Cluster) *spec.Cluster {
	hidden := *file
	hidden.Addons.Manifests = slices.Clone(file.Addons.Manifests)
	for i, m := range hidden.Addons.Manifests {
		if m.Content != "" {
			hidden.Addons.Manifests[i].Content = redact.Placeholder
		}
	}
	return &hidden
}
