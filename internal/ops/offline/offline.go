package offline

import (
	"cmp"
	"strings"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Validate checks a cluster file with no network, and returns it, fit to be shown, with warnings.
func Validate(env session.Env, file clusterfile.Document) (*clusterfile.Resolved, []string, error) {
	resolved, warnings, err := resolveOffline(env, file)
	if err != nil {
		return nil, nil, err
	}
	var found preflight.Findings
	told := len(resolved.Warnings)
	inputs, localErr := preflight.ReadInputs(env, resolved, nil, true, false)
	_, manifestErr := preflight.ReadManifests(env, resolved, state.Cluster{})
	err = cmp.Or(
		found.Take(resolved, "files", localErr),
		found.Take(resolved, "addons.manifests", manifestErr),
		found.Take(resolved, "files", preflight.CheckBootstrap(resolved, keygen.GuessChoices(resolved, ""), inputs)),
		found.Take(resolved, "flannel.etcdEndpoints", preflight.CheckFlannelLogin(env, resolved)),
		found.Err(),
	)
	resolved.Cluster = secrets.Hidden(resolved.Cluster, inputs.Withheld)
	return resolved, append(warnings, preflight.WarningsOf(resolved)[told:]...), err
}

// Render returns a node's user-data, with placeholder addresses and keys that
// are thrown away.
func Render(env session.Env, file clusterfile.Document, nodeName, arch string) ([]byte, []string, error) {
	resolved, warnings, err := resolveOffline(env, file)
	if err != nil {
		return nil, nil, err
	}
	for _, n := range resolved.Nodes() {
		if _, err := distro.Lookup(guessOS(n)); err != nil {
			return nil, nil, badField(resolved, "os", "the image's name does not show a supported system",
				"Add `os: debian` if that is what it holds. The systems are "+strings.Join(distro.Names(), ", ")+".")
		}
	}
	store, all, err := keygen.Placeholders(resolved, keygen.GuessChoices(resolved, arch))
	if err != nil {
		return nil, nil, err
	}
	m, err := inventory.Find(all, nodeName)
	if err != nil {
		return nil, nil, err
	}
	told, check := len(resolved.Warnings), &preflight.Linter{File: resolved, Store: store}
	// No local file is in user-data, but a secret one decides what else must stay out of it.
	inputs, localErr := preflight.ReadInputs(env, resolved, nil, false, false)
	if err := cmp.Or(localErr, store.Update(inputs.Save), check.Node(m, true), check.Err()); err != nil {
		return nil, nil, err
	}
	boot, err := keygen.FirstBoot(store, m)
	if err != nil {
		return nil, nil, err
	}
	text, err := m.Distro.Render(boot)
	return text, append(warnings, preflight.WarningsOf(resolved)[told:]...), err
}

// resolveOffline uses the site's defaults where it can tell which cloud is meant.
func resolveOffline(e session.Env, file clusterfile.Document) (*clusterfile.Resolved, []string, error) {
	_, entry, entryErr := e.Entry(file.Peek("cloud"), nil)
	resolved, warnings, err := preflight.ResolveNew(e, file, entry)
	if err != nil {
		return nil, nil, err
	}
	if entryErr != nil && cmp.Or(e.Cloud, file.Peek("cloud"), e.Getenv("OS_CLOUD")) != "" {
		warnings = append(warnings, "No site defaults were used: "+entryErr.Error()+".")
	}
	return resolved, append(warnings, preflight.WarningsOf(resolved)...), nil
}

func guessOS(n spec.Node) string { return cmp.Or(n.OS, distro.Detect("", n.Image)) }

func badField(file *clusterfile.Resolved, field, cause, fix string) error {
	return failure.New(failure.BadInput, "%w", clusterfile.Problems{file.Problem(field, cause, fix)})
}
