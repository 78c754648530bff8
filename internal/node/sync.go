package node

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

//go:embed assets/sync.sh
var syncScript string

const (
	absent = "absent"
	// fileWent is an exit status of describe.
	fileWent = 75
	// largestInScript is small because bash reads a script from a pipe byte by byte.
	largestInScript = 64 << 10
)

func (c *Client) describe(ctx context.Context, paths []string) ([]string, error) {
	return c.knownFiles.recall(ctx, paths, c.describeNow)
}

func (c *Client) describeNow(ctx context.Context, paths []string) ([]string, error) {
	out, err := c.script(ctx, syncScript+"describe "+Quote(paths...)+"\n")
	if exit := new(ExitError); errors.As(err, &exit) && exit.Status == fileWent {
		return nil, failure.New(failure.Transient, "read files on %s: %w", c.Name, err)
	}
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSpace(out), "\n")
	if len(paths) > 0 && len(lines) != len(paths) {
		return nil, fmt.Errorf("%s described %d of %d files", c.Name, len(lines), len(paths))
	}
	return lines[:len(paths)], nil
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
	return c.send(ctx, files, "")
}

// send writes files, and then runs the rest of a script.
func (c *Client) send(ctx context.Context, files []bootstrap.File, rest string) error {
	var script strings.Builder
	for _, f := range files {
		if len(f.Content) <= largestInScript {
			script.WriteString(put(f))
		} else if temp, err := c.upload(ctx, f); err == nil {
			script.WriteString(Quote("adopt", f.Path, mode(f), temp) + "\n")
		} else {
			return err
		}
	}
	_, err := c.script(ctx, braced(script.String()+rest))
	return err
}

func put(f bootstrap.File) string {
	return Quote("put", f.Path, mode(f), base64.StdEncoding.EncodeToString([]byte(f.Content))) + "\n"
}

// braced makes a whole script. In braces, a stream that is cut short is a syntax error and does nothing.
func braced(calls string) string { return syncScript + "{\n:\n" + calls + "}\n" }

// upload streams a file to a place beside its own. A later try takes the same place.
func (c *Client) upload(ctx context.Context, f bootstrap.File) (string, error) {
	const receive = `umask 022 && mkdir -p "${0%/*}/" && rm -f "$0" && umask 077 && set -C && cat >"$0" && [ "$(stat -c %s "$0")" = "$1" ] || { rm -f "$0"; exit 1; }`
	temp := path.Join(path.Dir(f.Path), ".kcl-"+pathID(f))
	return temp, c.stream(ctx, asRoot("sh", "-c", receive, temp, strconv.Itoa(len(f.Content))), strings.NewReader(f.Content), io.Discard)
}

func mode(f bootstrap.File) string { return fmt.Sprintf("%o", uint32(f.Mode)) }

// description is what describe says of the file.
func description(f bootstrap.File) string { return mode(f) + " " + f.Hash() }

func pathID(f bootstrap.File) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(f.Path))) }

func pathsOf(files []bootstrap.File) (paths []string) {
	for _, f := range files {
		paths = append(paths, f.Path)
	}
	return paths
}

func mark(name, version string) bootstrap.File {
	return bootstrap.Secret(bootstrap.DoneDir+"/"+name, version+"\n")
}

// sentMark shows that an editable file has been sent.
func sentMark(f bootstrap.File) bootstrap.File { return mark("file-"+pathID(f), description(f)) }

// witnesses returns, for each file, the one which shows that the node has it.
func witnesses(files []bootstrap.File) []bootstrap.File {
	checked := slices.Clone(files)
	for i, f := range files {
		if f.Editable {
			checked[i] = sentMark(f)
		}
	}
	return checked
}

// Stale lists the config's files that the node lacks, or holds with another hash or mode.
func (c *Client) Stale(ctx context.Context, config bootstrap.Config) (stale []bootstrap.File, err error) {
	files := config.AllFiles()
	checked := witnesses(files)
	found, err := c.describe(ctx, pathsOf(checked))
	if err != nil {
		return nil, err
	}
	for i, f := range files {
		if found[i] != description(checked[i]) {
			stale = append(stale, f)
		}
	}
	return stale, nil
}

// Sync checks that the node holds the config's files, by hash. Its change sends
// those that differ, and restarts the running units that read them.
func (c *Client) Sync(ctx context.Context, config bootstrap.Config) (engine.Verdict, error) {
	stale, err := c.Stale(ctx, config)
	if err != nil || len(stale) == 0 {
		return engine.Done(""), err
	}
	var marks []bootstrap.File
	for _, f := range stale {
		if f.SHA256 != "" && f.Content == "" && f.SHA256 != (bootstrap.File{}).Hash() {
			return engine.Verdict{}, failure.New(failure.Failed, "%s needs %s, and the local file of %s is gone", c.Name, f.Target(), f.Origin).
				WithFix("Put the local file back, and run the same command again.")
		}
		if f.Origin != "" {
			marks = append(marks, sentMark(f))
		}
	}
	return engine.Change("send "+summary(pathsOf(stale)), func(ctx context.Context) error {
		return c.send(ctx, slices.Concat(stale, marks), reloadScript(stale, config.Enabled()))
	}), nil
}

func reloadScript(changed []bootstrap.File, enabled []string) (script string) {
	if len(enabled) > 0 && slices.ContainsFunc(changed, func(f bootstrap.File) bool { return strings.HasPrefix(f.Path, "/etc/systemd/") }) {
		script = "systemctl enable -q " + Quote(enabled...) + "\n"
	}
	var calls []string
	for _, f := range changed {
		for unit := range strings.FieldsSeq(f.Restart) {
			calls = append(calls, Quote("restart", unit))
		}
		if f.Reload != "" {
			calls = append(calls, Quote("reload", f.Reload))
		}
	}
	for i, call := range calls {
		if !slices.Contains(calls[:i], call) {
			script += call + "\n"
		}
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
