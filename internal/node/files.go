package node

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

//go:embed assets/sync.sh
var syncScript string

// Files reads and writes a node's files, as root.
type Files struct {
	node *Client
	// cache is nil unless the client prefetches.
	cache *memo[Checksum]
}

func (fs Files) stat(ctx context.Context, paths []string) ([]Checksum, error) {
	return fs.cache.recall(ctx, paths, fs.node.host.Stat)
}

// Has reports whether all of these files exist.
func (fs Files) Has(ctx context.Context, paths ...string) (bool, error) {
	found, err := fs.stat(ctx, paths)
	return err == nil && !slices.Contains(found, Checksum{}), err
}

// Same reports whether two files exist, with one mode and content.
func (fs Files) Same(ctx context.Context, a, b string) (bool, error) {
	found, err := fs.stat(ctx, []string{a, b})
	return err == nil && found[0] != Checksum{} && found[0] == found[1], err
}

// Put writes files, each in one step.
func (fs Files) Put(ctx context.Context, files ...bootstrap.File) error {
	return fs.node.host.Write(ctx, files, "")
}

func pathID(f bootstrap.File) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(f.Path))) }

func pathsOf(files []bootstrap.File) (paths []string) {
	for _, f := range files {
		paths = append(paths, f.Path)
	}
	return paths
}

func marker(name, version string) bootstrap.File {
	return bootstrap.Secret(bootstrap.DoneDir+"/"+name, version+"\n")
}

// sentMarker shows that an editable file has been sent.
func sentMarker(f bootstrap.File) bootstrap.File {
	return marker("file-"+pathID(f), checksumOf(f).String())
}

// witnesses returns, for each file, the one which shows that the node has it.
func witnesses(files []bootstrap.File) []bootstrap.File {
	checked := slices.Clone(files)
	for i, f := range files {
		if f.Editable {
			checked[i] = sentMarker(f)
		}
	}
	return checked
}

// Stale lists the config's files that the node lacks, or holds with another hash or mode.
func (fs Files) Stale(ctx context.Context, config bootstrap.Config) (stale []bootstrap.File, err error) {
	files := config.AllFiles()
	checked := witnesses(files)
	found, err := fs.stat(ctx, pathsOf(checked))
	if err != nil {
		return nil, err
	}
	for i, f := range files {
		if found[i] != checksumOf(checked[i]) {
			stale = append(stale, f)
		}
	}
	return stale, nil
}

// Sync checks that the node holds the config's files, by hash. Its change sends
// those that differ, and restarts the running units that read them.
func (fs Files) Sync(ctx context.Context, config bootstrap.Config) (engine.Verdict, error) {
	stale, err := fs.Stale(ctx, config)
	if err != nil || len(stale) == 0 {
		return engine.Done(""), err
	}
	var markers []bootstrap.File
	for _, f := range stale {
		if f.SHA256 != "" && f.Content == "" && f.SHA256 != (bootstrap.File{}).Hash() {
			return engine.Verdict{}, failure.New(failure.Failed, "%s needs %s, and the local file of %s is gone", fs.node.Name, f.Target(), f.Origin).
				WithFix("Put the local file back, and run the same command again.")
		}
		if f.Origin != "" {
			markers = append(markers, sentMarker(f))
		}
	}
	return engine.Change("send "+summary(pathsOf(stale)), func(ctx context.Context) error {
		return fs.node.host.Write(ctx, slices.Concat(stale, markers), reloadScript(stale, config.Enabled()))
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

// PutAndRun writes files and runs a command as root. The node does both or, if the connection is cut first, neither.
func (fs Files) PutAndRun(ctx context.Context, files []bootstrap.File, args ...string) error {
	return fs.node.host.Write(ctx, files, Quote(args...)+"\n")
}
