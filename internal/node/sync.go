package node

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
)

//go:embed assets/sync.sh
var syncScript string

const absent = "absent"

func (c *Client) describe(ctx context.Context, paths []string) ([]string, error) {
	var script strings.Builder
	for _, p := range paths {
		script.WriteString(Quote("describe", p) + "\n")
	}
	out, err := c.script(ctx, syncScript+script.String())
	if err != nil {
		return nil, err
	}
	// A login script may have printed something first.
	lines := strings.Split(strings.TrimSpace(out), "\n")
	if len(lines) < len(paths) {
		return nil, fmt.Errorf("%s described %d of %d files", c.Name, len(lines), len(paths))
	}
	return lines[len(lines)-len(paths):], nil
}

// Has reports whether all of these files exist.
func (c *Client) Has(ctx context.Context, paths ...string) (bool, error) {
	found, err := c.describe(ctx, paths)
	return err == nil && !slices.Contains(found, absent), err
}

// Same reports whether two files exist, with one mode and content.
func (c *Client) Same(ctx context.Context, a, b string) (bool, error) {
	found, err := c.describe(ctx, []string{a, b})
	return err == nil && found[0] != absent && found[0] == found[1], err
}

// Put writes files, each in one step.
func (c *Client) Put(ctx context.Context, files ...bootstrap.File) error {
	_, err := c.script(ctx, putScript(files))
	return err
}

func putScript(files []bootstrap.File) string {
	var script strings.Builder
	for _, f := range files {
		fmt.Fprintln(&script, Quote("put", f.Path, mode(f), base64.StdEncoding.EncodeToString([]byte(f.Content))))
	}
	// In braces, a stream that is cut short is a syntax error and writes nothing.
	return syncScript + "{\n" + script.String() + "}\n"
}

func mode(f bootstrap.File) string { return fmt.Sprintf("%o", uint32(f.Mode)) }

// Sync checks that the node holds the config's files, by hash. Its change sends
// those that differ, and restarts the running units that read them.
func (c *Client) Sync(ctx context.Context, config bootstrap.Config) (engine.Verdict, error) {
	files := config.AllFiles()
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	found, err := c.describe(ctx, paths)
	if err != nil {
		return engine.Verdict{}, err
	}
	var stale []bootstrap.File
	var names, restart []string
	for i, f := range files {
		if found[i] == fmt.Sprintf("%s %x", mode(f), sha256.Sum256([]byte(f.Content))) {
			continue
		}
		stale, names = append(stale, f), append(names, f.Path)
		if f.Restart != "" && !slices.Contains(restart, f.Restart) {
			restart = append(restart, f.Restart)
		}
	}
	if len(stale) == 0 {
		return engine.Done(""), nil
	}
	return engine.Change("send "+summary(names), func(ctx context.Context) error {
		_, err := c.script(ctx, putScript(stale)+reloadScript(stale, config.Enabled(), restart))
		return err
	}), nil
}

func reloadScript(changed []bootstrap.File, enabled, restart []string) (script string) {
	if len(enabled) > 0 && slices.ContainsFunc(changed, func(f bootstrap.File) bool { return strings.HasPrefix(f.Path, "/etc/systemd/") }) {
		script = "systemctl enable -q " + Quote(enabled...) + "\n"
	}
	for _, unit := range restart {
		script += Quote("restart", unit) + "\n"
	}
	return script
}

// summary names the first few, and counts the rest.
func summary(names []string) string {
	const named = 3
	if len(names) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:named-1], ", "), len(names)-named+1)
	}
	return strings.Join(names, ", ")
}
