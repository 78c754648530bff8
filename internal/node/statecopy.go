package node

import (
	"context"
	_ "embed"
	"strconv"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/history"
	"example.com/kcl/internal/state"
)

//go:embed assets/keep-copy.sh
var keepCopyScript string

const (
	// CopyDir holds a control-plane node's copy of the state.
	CopyDir = "/var/lib/kcl/state"
	// CopyFile is the name of the copy in that directory.
	CopyFile = "copy.json"
	// VersionSuffix turns the name of that directory into that of the file with the version of the copy.
	VersionSuffix = "-version"
	// copyVersionPath is for anyone to read, so that asking leaves no trace of sudo in the journal.
	copyVersionPath = CopyDir + VersionSuffix
	// historyPath is for anyone to read too.
	historyPath = "/var/lib/kcl/history.jsonl"
)

// StateCopy is the copy of the cluster's state on a control-plane node.
type StateCopy struct{ node *Client }

func (sc StateCopy) versionText(ctx context.Context) (string, error) {
	return sc.node.word(ctx, "sh", "-c", `[ ! -e "$0" ] || cat "$0"`, copyVersionPath)
}

// Version is that of the node's copy of the cluster's state, or zero if it has none.
func (sc StateCopy) Version(ctx context.Context) (state.Version, error) {
	text, err := sc.versionText(ctx)
	return state.ParseVersion(text), err
}

// Read fetches the node's copy, and checks it.
func (sc StateCopy) Read(ctx context.Context) (state.Copy, error) {
	out, err := sc.node.Sudo(ctx, "head", "-c", strconv.Itoa(state.MaxCopySize), CopyDir+"/"+CopyFile)
	if err != nil {
		return state.Copy{}, err
	}
	return state.ParseCopy("the copy of the state on "+sc.node.Name, []byte(strings.TrimSuffix(out, "\n")))
}

// Write gives the node a snapshot, unless replaces refuses the version that
// it has. With announce, the node also prints its host key on its console.
func (sc StateCopy) Write(ctx context.Context, snapshot state.Copy, replaces func(state.Version) error, announce bool) error {
	old, err := sc.versionText(ctx)
	if err != nil {
		return err
	}
	if err := replaces(state.ParseVersion(old)); err != nil {
		return err
	}
	text, err := snapshot.Text()
	if err != nil {
		return err
	}
	version := snapshot.Version().String()
	file := bootstrap.Secret(CopyDir+"/incoming-"+version, string(text))
	script := keepCopyScript + Quote("keep_copy", file.Path, old, version) + "\n"
	if announce {
		script += announceScript(sc.node.User)
	}
	return sc.node.host.Write(ctx, []bootstrap.File{file}, script)
}

// History returns the operations that the node knows of.
func (sc StateCopy) History(ctx context.Context) (history.Entries, error) {
	text, err := sc.node.Run(ctx, "sh", "-c", `[ ! -e "$0" ] || cat "$0"`, historyPath)
	return history.Parse([]byte(text)), err
}

// WriteHistory replaces the node's history.
func (sc StateCopy) WriteHistory(ctx context.Context, entries history.Entries) error {
	return sc.node.Files.Put(ctx, bootstrap.Text(historyPath, string(entries.Text())))
}
