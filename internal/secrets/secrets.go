// Package secrets knows where a cluster's secrets are, so that they can be kept out of logs, plans and support bundles.
package secrets

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// minKnownLength is the length below which a password turns up in ordinary text by chance.
const minKnownLength = 6

// Scrubber knows the secrets of the cloud login and of a cluster's state, and any more that are given. An error means that
// clouds.yaml could not be read. The scrubber then lacks its secrets, but still works.
func Scrubber(env session.Env, store *state.Store, more ...string) (*redact.Scrubber, error) {
	login, err := ofLogin(env)
	return redact.New(slices.Concat(login, more, Saved(store))...), err
}

// Known lists the secrets to look for in text that the user wrote: those of the cloud login and of the cluster file.
func Known(env session.Env, record state.Cluster) []string {
	login, _ := ofLogin(env) // An offline command may have no clouds.yaml.
	secrets := slices.Concat(login, inSecretFiles(record.Spec, record.Local), record.Spec.Credentials(), []string{env.Getenv(spec.ProxyPasswordVariable), record.ProxyPassword})
	for _, registry := range record.RegistryLogins {
		secrets = append(secrets, registry.Password, registry.Encoded())
	}
	// A secret of several lines would be matched line by line, and most of its lines are not secret.
	return slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < minKnownLength || strings.Contains(secret, "\n") })
}

// ofLogin lists the secrets in clouds.yaml, the environment, the token cache and the logins made so far.
func ofLogin(env session.Env) ([]string, error) {
	secrets, err := cloud.Secrets(env.Getenv)
	if home, homeErr := state.FindHome(env.Getenv); homeErr == nil {
		secrets = append(secrets, session.TokenCache(home).Secrets()...)
	}
	return append(secrets, env.Logins.Secrets()...), err
}

// Saved lists the secrets in a cluster's state.
func Saved(store *state.Store) []string {
	record := store.Cluster()
	secrets := []string{record.Credential.Secret, record.Agent.Credential.Secret, record.SSHKey.Private, record.Rotation.NextSSHKey.Private, record.ProxyPassword, strings.TrimPrefix(url.UserPassword("", record.ProxyPassword).String(), ":")}
	secrets = append(secrets, inSecretFiles(record.Spec, record.Local)...)
	secrets = append(secrets, record.Spec.Credentials()...)
	for _, login := range record.RegistryLogins {
		secrets = append(secrets, login.Password, login.Encoded())
	}
	// A node keeps its previous settings until it has been updated.
	for _, software := range record.Nodes().Software {
		secrets = append(secrets, record.Spec.WithSoftware(software).Credentials()...)
	}
	for _, credential := range record.Credentials() {
		secrets = append(secrets, credential.Secret)
	}
	for _, key := range record.Encryption.Keys {
		secrets = append(secrets, key.Secret)
	}
	for _, keys := range []map[string]pki.Pair{record.Keys, record.Rotation.NextKeys} {
		for _, pair := range keys {
			secrets = append(secrets, pair.Key)
		}
	}
	secrets = append(secrets, record.Rotation.Seed)
	for _, n := range record.Nodes().Members {
		saved := store.Node(n.Name)
		secrets = append(secrets, saved.OneTimeKey.Private, saved.HostKey.Private, saved.NextHostKey.Private)
		for _, pair := range saved.Keys {
			secrets = append(secrets, pair.Key)
		}
	}
	return secrets
}

// inSecretFiles returns the contents of the user's secret files. It adds the value of each line like NAME=value, because
// a process would print that alone.
func inSecretFiles(cluster *spec.Cluster, local map[string]state.LocalFile) (contents []string) {
	for _, pool := range cluster.Pools() {
		for _, f := range pool.Files {
			if f.Secret {
				contents = append(contents, strings.TrimSpace(f.Content+string(local[nodeconfig.LocalKey(f)].Secret)))
			}
		}
	}
	slices.Sort(contents)
	contents = slices.Compact(contents)
	assignment := regexp.MustCompile(`(?m)^[\w "'.-]+[=:][ \t]*["']?(\S{6,}?)["']?,?\r?$`)
	for _, content := range contents {
		for _, match := range assignment.FindAllStringSubmatch(content, -1) {
			contents = append(contents, match[1])
		}
	}
	return contents
}

// Hidden returns the cluster file without the text that may hold a secret: secret files, commands, manifests, the
// withheld fields, and credentials in settings.
func Hidden(file *spec.Cluster, withheld []string) *spec.Cluster {
	return hideText(file.WithoutCredentials(), func(field string) bool { return slices.Contains(withheld, field) })
}

// hideText hides the text of manifests, commands and secret files, and of the other files and units for which hides is true.
func hideText(file *spec.Cluster, hides func(field string) bool) *spec.Cluster {
	file, _ = clusterfile.HideTexts(file, redact.Placeholder, hides)
	file = file.WithCustom(func(c spec.Custom) spec.Custom {
		for _, commands := range [][]spec.Command{c.PreBootstrap, c.PostBootstrap} {
			for i := range commands {
				commands[i].Run = redact.Placeholder
			}
		}
		return c
	})
	file.Addons.Manifests = slices.Clone(file.Addons.Manifests)
	for i, manifest := range file.Addons.Manifests {
		if manifest.Content != "" {
			file.Addons.Manifests[i].Content = redact.Placeholder
		}
	}
	return file
}

// Shareable returns the cluster file without the parts that kcl passes on unread, which may hold anything.
func Shareable(file spec.Cluster) spec.Cluster {
	file = *hideText(&file, func(string) bool { return true })
	file.API.ExtraArgs = maps.Clone(file.API.ExtraArgs)
	for name := range file.API.ExtraArgs {
		file.API.ExtraArgs[name] = redact.Placeholder
	}
	for _, settings := range []*spec.Settings{&file.Kubeadm, &file.Kubelet, &file.KubeProxy, &file.Containerd} {
		*settings = onlyKeys(*settings)
	}
	file.Addons.Charts = slices.Clone(file.Addons.Charts)
	for i, chart := range file.Addons.Charts {
		file.Addons.Charts[i].Values = onlyKeys(chart.Values)
	}
	return *file.WithPoolSettings(func(_ string, own spec.PoolSettings) spec.PoolSettings {
		return spec.PoolSettings{Kubelet: onlyKeys(own.Kubelet), Containerd: onlyKeys(own.Containerd)}
	})
}

func onlyKeys(settings spec.Settings) spec.Settings {
	keys := spec.Settings{}
	for key := range settings {
		keys[key] = redact.Placeholder
	}
	return keys
}
