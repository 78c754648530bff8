// Package hostcontract holds the cases that a real node and the simulator's fake host must both pass.
// A unit test of package fakehost runs them on the fake, and an end-to-end test runs them on a real node.
package hostcontract

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
)

const (
	// dir holds the files of the cases, and the names of their units start with unitPrefix.
	dir        = "/var/lib/kcl-contract"
	unitPrefix = "kcl-contract-"
	timeout    = 30 * time.Second
)

// Run runs every case as a subtest, and leaves the node as it was. No rolling restart may be in progress on the node.
func Run(t *testing.T, client *node.Client) {
	t.Cleanup(func() {
		// The test's own context has ended by now.
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		const script = `systemctl stop "$1*"; systemctl reset-failed "$1*"; rm -rf "$0" /etc/systemd/system/"$1"* && systemctl daemon-reload`
		if _, err := client.Sudo(ctx, "sh", "-c", script, dir, unitPrefix); err != nil {
			t.Errorf("clean up %s: %v", client.Name, err)
		}
	})
	for _, c := range []struct {
		name string
		run  func(host)
	}{
		{"a command gets its arguments and input, and reports its exit status", commandsRun},
		{"a closed connection is opened again", connectionReopens},
		{"a connection needs the node's host key", hostKeyIsChecked},
		{"a login key is added and removed", loginKeyIsAddedAndRemoved},
		{"a file is stale if its content or its mode differs", staleFilesAreFound},
		{"links are followed, and a directory is not a file", linksAreFollowed},
		{"only root reads a secret", secretsNeedRoot},
		{"an upload appears whole or not at all", uploadsAreWhole},
		{"the files of a rolling restart are rolled back", restartIsRolledBack},
		{"a unit starts what it requires, and stops with it", requirementsSpread},
		{"a changed file restarts its unit only if that runs", changedFileRestartsItsUnit},
		{"a unit that fails, is skipped or is missing is not active", inactiveUnitsAreReported},
		{"a transient unit reports its exit status, and logs its output", transientUnitIsLogged},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(host{client, t}) })
	}
}

// host is the node that one case runs on.
type host struct {
	*node.Client
	t *testing.T
}

func (h host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// sudo runs a command that must succeed, and returns its output.
func (h host) sudo(args ...string) string {
	h.t.Helper()
	out, err := h.Sudo(h.t.Context(), args...)
	h.must(err)
	return out
}

// converge applies a check's changes until it is done.
func (h host) converge(check engine.Check) {
	h.t.Helper()
	h.must(runStep(h.t.Context(), check))
}

func runStep(ctx context.Context, check engine.Check) error {
	graph := &engine.Graph{}
	graph.Add(engine.Step{ID: "contract", Title: "Contract", Check: check, Timeout: timeout})
	return engine.Run(ctx, graph, engine.Options{})
}

func (h host) wantError(err error, text string) {
	h.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		h.t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func commandsRun(h host) {
	ctx := h.t.Context()
	const argument = `it's $HOME "and" *`
	out, err := h.Run(ctx, "sh", "-c", `printf %s "$1"; echo why >&2; exit 3`, "sh", argument)
	if exit := new(node.ExitError); out != argument || !errors.As(err, &exit) || *exit != (node.ExitError{Command: "sh", Status: 3, Stderr: "why"}) {
		h.t.Errorf("got %q and %v", out, err)
	}
	h.must(h.Feed(ctx, strings.NewReader("a\nb\n"), "grep", "-qxF", "b"))
	h.wantError(h.Feed(ctx, strings.NewReader("a\nbb\n"), "grep", "-qxF", "b"), "grep exited with status 1")
}

func connectionReopens(h host) {
	before, err := h.BootID(h.t.Context())
	h.must(err)
	if h.Close(); h.Connected() {
		h.t.Error("the connection is open after Close")
	}
	after, err := h.BootID(h.t.Context())
	if h.must(err); before == "" || after != before || !h.Connected() {
		h.t.Errorf("the boot ID was %q and is %q; connected: %t", before, after, h.Connected())
	}
}

func hostKeyIsChecked(h host) {
	h.must(h.Connect(h.t.Context()))
	if !slices.Contains(h.HostKeys(), h.HostKey()) {
		h.t.Errorf("the node has presented %q, which is not one of %q", h.HostKey(), h.HostKeys())
	}
	other, err := pki.NewSSHKey()
	h.must(err)
	target := h.Target
	target.HostKeys = func() []string { return []string{other.Public} }
	if err := connect(h.t.Context(), target); !errors.Is(err, node.ErrHostKey) {
		h.t.Errorf("with another host key, got %v", err)
	}
}

func loginKeyIsAddedAndRemoved(h host) {
	key, err := pki.NewSSHKey()
	h.must(err)
	target := h.Target
	target.Key = func() pki.SSHKey { return key }
	// The check itself logs in with the new key. That key is removed even if the login fails.
	added := runStep(h.t.Context(), h.Keys.AcceptsLoginKey(h.Key().Public, key))
	h.converge(h.Keys.RefusesLoginKey(key.Public))
	h.must(added)
	h.wantError(connect(h.t.Context(), target), "does not accept the cluster's SSH key for the user "+target.User)
	h.must(connect(h.t.Context(), h.Target))
}

func connect(ctx context.Context, target node.Target) error {
	client := node.New(target)
	defer client.Close()
	return client.Connect(ctx)
}
