package lifecycle

import (
	"cmp"
	"net/netip"
	"strings"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Validate checks a cluster file with no network, and returns it, fit to be shown, with warnings.
func Validate(env Env, file clusterfile.Document) (*clusterfile.Resolved, []string, error) {
	resolved, warnings, err := env.resolveOffline(file)
	if err != nil {
		return nil, nil, err
	}
	var found findings
	told := len(resolved.Warnings)
	inputs, localErr := readInputs(env, resolved, nil, true, false)
	_, manifestErr := readManifests(env, resolved, state.Cluster{})
	err = cmp.Or(
		found.take(resolved, "files", localErr),
		found.take(resolved, "addons.manifests", manifestErr),
		found.take(resolved, "files", checkBootstrap(resolved, guessChoices(resolved, ""), inputs)),
		found.take(resolved, "flannel.etcdEndpoints", checkFlannelLogin(env, resolved)),
		found.err(),
	)
	resolved.Cluster = withoutSecrets(resolved.Cluster, inputs.withheld)
	return resolved, append(warnings, warningsOf(resolved)[told:]...), err
}

// Render returns a node's user-data, with placeholder addresses and keys that
// are thrown away.
func Render(env Env, file clusterfile.Document, nodeName, arch string) ([]byte, []string, error) {
	resolved, warnings, err := env.resolveOffline(file)
	if err != nil {
		return nil, nil, err
	}
	for _, n := range resolved.Nodes() {
		if _, err := distro.Lookup(guessOS(n)); err != nil {
			return nil, nil, badField(resolved, "os", "the image's name does not show a supported system",
				"Add `os: debian` if that is what it holds. The systems are "+strings.Join(distro.Names(), ", ")+".")
		}
	}
	all, err := placeholders(resolved, guessChoices(resolved, arch))
	if err != nil {
		return nil, nil, err
	}
	m, err := findMachine(all, nodeName)
	if err != nil {
		return nil, nil, err
	}
	told, check := len(resolved.Warnings), &linter{file: resolved}
	// No local file is in user-data, but a secret one decides what else must stay out of it.
	inputs, localErr := readInputs(env, resolved, nil, false, false)
	if err := cmp.Or(localErr, m.store.Update(inputs.save), check.node(m, true), check.err()); err != nil {
		return nil, nil, err
	}
	boot, err := m.firstBoot()
	if err != nil {
		return nil, nil, err
	}
	text, err := m.os.Render(boot)
	return text, append(warnings, warningsOf(resolved)[told:]...), err
}

// resolveOffline uses the site's defaults where it can tell which cloud is meant.
func (e Env) resolveOffline(file clusterfile.Document) (*clusterfile.Resolved, []string, error) {
	_, entry, entryErr := e.entry(file.Peek("cloud"), nil)
	resolved, warnings, err := e.resolveNew(file, entry)
	if err != nil {
		return nil, nil, err
	}
	if entryErr != nil && cmp.Or(e.Cloud, file.Peek("cloud"), e.Getenv("OS_CLOUD")) != "" {
		warnings = append(warnings, "No site defaults were used: "+entryErr.Error()+".")
	}
	return resolved, append(warnings, warningsOf(resolved)...), nil
}

func guessOS(n spec.Node) string { return cmp.Or(n.OS, distro.Detect("", n.Image)) }

// guessChoices takes the architecture from each image's name, unless one is given.
func guessChoices(file *clusterfile.Resolved, arch string) state.Choices {
	choices := state.Choices{Images: map[string]state.Image{}}
	if file.API.Endpoint == spec.EndpointKeepalived {
		choices.Endpoint = spec.EndpointKeepalived
	}
	for _, n := range file.Nodes() {
		named := "amd64"
		if (ImageSystem{}).orFromName(n.Image).Architecture == "aarch64" {
			named = "arm64"
		}
		choices.Images[n.Image] = state.Image{OS: distro.Detect("", n.Image), Arch: cmp.Or(arch, named)}
	}
	return choices
}

// placeholders returns the nodes of a cluster that is never saved, with the
// addresses that the cloud might give them.
func placeholders(file *clusterfile.Resolved, choices state.Choices) ([]machine, error) {
	store, err := draft("", file, state.Binding{})
	if err != nil {
		return nil, err
	}
	err = store.Update(func(c *state.Cluster) {
		c.Choices, c.FloatingIP = choices, netip.MustParseAddr("192.0.2.1")
		c.Choices.ExternalNetwork.ID = "placeholder"
	})
	address := file.Network.Subnet.Addr().Next()
	for _, n := range file.Nodes() {
		address = address.Next()
		err = cmp.Or(err, store.UpdateNode(n.Name, func(n *state.Node) { n.Address = address }))
	}
	if err = cmp.Or(err, store.Update(func(c *state.Cluster) { c.VirtualIP = address.Next() })); err != nil {
		return nil, err
	}
	return machines(store)
}

func badField(file *clusterfile.Resolved, field, cause, fix string) error {
	return failure.New(failure.BadInput, "%w", clusterfile.Problems{file.Problem(field, cause, fix)})
}
