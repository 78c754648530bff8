// Package offline has the commands that work on a cluster file with no cloud: `kcl validate`, `kcl render`, and the list of `kcl mirror`.
package offline

import (
	"cmp"
	"fmt"
	"strings"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
)

// Validate checks a cluster file. It returns the file with its secrets hidden, and warnings.
func Validate(env session.Env, doc clusterfile.Document) (*clusterfile.Resolved, []string, error) {
	file, notes, err := resolve(env, doc)
	if err != nil {
		return nil, nil, err
	}
	withheld, err := preflight.Offline(env, file)
	warnings := append(notes, preflight.WarningsOf(file)...)
	file.Cluster = secrets.Hidden(file.Cluster, withheld)
	return file, warnings, err
}

// Render returns a node's user-data, with placeholder addresses and throwaway keys, and warnings.
func Render(env session.Env, doc clusterfile.Document, nodeName, arch string) ([]byte, []string, error) {
	file, notes, err := resolve(env, doc)
	if err != nil {
		return nil, nil, err
	}
	if err := requireKnownOS(file); err != nil {
		return nil, nil, err
	}
	store, nodes, err := keygen.Placeholders(file, keygen.GuessChoices(file, arch))
	if err != nil {
		return nil, nil, err
	}
	n, err := inventory.Find(nodes, nodeName)
	if err != nil {
		return nil, nil, err
	}
	if err := preflight.LintNode(env, file, store, n); err != nil {
		return nil, nil, err
	}
	boot, err := keygen.FirstBoot(store, n)
	if err != nil {
		return nil, nil, err
	}
	text, err := n.Distro.Render(boot)
	return text, append(notes, preflight.WarningsOf(file)...), err
}

// resolve uses the site's defaults if it can tell which cloud is meant. It also returns notes on the defaults.
func resolve(env session.Env, doc clusterfile.Document) (*clusterfile.Resolved, []string, error) {
	_, entry, entryErr := env.Entry(doc.Peek("cloud"), nil)
	file, notes, err := preflight.ResolveNew(env, doc, entry)
	if entryErr != nil && cmp.Or(env.Cloud, doc.Peek("cloud"), env.Getenv("OS_CLOUD")) != "" {
		notes = append(notes, "No site defaults were used: "+entryErr.Error()+".")
	}
	return file, notes, err
}

// requireKnownOS refuses a file in which neither `os` nor the image's name tells a node's operating system.
func requireKnownOS(file *clusterfile.Resolved) error {
	for _, n := range file.WithEveryPool().Nodes() {
		if _, err := distro.Lookup(cmp.Or(n.OS, distro.Detect("", n.Image))); err != nil {
			cause := fmt.Sprintf("the name of the image %q does not show a supported operating system", n.Image)
			return failure.New(failure.BadInput, "%w", clusterfile.Problems{file.Problem("os", cause, "Set `os` to one of "+strings.Join(distro.Names(), ", ")+".")})
		}
	}
	return nil
}
