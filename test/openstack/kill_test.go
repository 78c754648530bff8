//go:build linux && openstack

package openstack

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestKilledCreateAndDeleteLeaveNoDuplicateAndNoLeak(t *testing.T) {
	t.Parallel()
	for seed, identity := range []string{"trust", "application-credential"} {
		t.Run(identity, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, smallPages())
			d, empty := p.desk(t, member, p.trusteeDefaults()), p.inventory(t)
			file := "workers: [{name: default, count: 1}]\nidentity: {mode: " + identity + "}"
			lookAlike := d.createArgs(t, "demo-2", file)
			d.kcl(t, lookAlike...).is(t, 0)
			before := p.inventory(t)
			random := rand.New(rand.NewPCG(uint64(seed), 0))

			d.killUntilDone(t, random, d.createArgs(t, "demo", file)...)
			added := p.inventory(t).since(before)
			added.hasNoTwins(t)
			if diff := cmp.Diff(before.since(empty).counts(), added.counts()); diff != "" {
				t.Errorf("the cluster differs from the one whose create was not killed:\n%s", diff)
			}

			d.killUntilDone(t, random, "delete", "demo", "--yes")
			p.holdsExactly(t, before)
			d.kcl(t, lookAlike...).is(t, 0, "Nothing to change")
		})
	}
}

// killUntilDone runs a command again and again, and kills each run after a few
// changes, until one has fewer left to make. Steps run side by side, so most
// kills fall in the middle of other requests.
func (d desk) killUntilDone(t *testing.T, random *rand.Rand, args ...string) {
	t.Helper()
	const tooMany = 50
	kills := 0
	for ; d.killAfter(t, 1+random.IntN(3), args); kills++ {
		if kills == tooMany {
			t.Fatalf("%s still makes changes after %d runs", args[0], tooMany)
		}
		awaitAbandonedRequests(t)
	}
	if kills == 0 {
		t.Fatalf("%s was never killed", args[0])
	}
}

// killAfter sends SIGKILL when a run has reported that many changes, or one to
// a server, which Nova then has yet to carry out. A run that ends first must succeed.
func (d desk) killAfter(t *testing.T, changes int, args []string) (killed bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := d.command(ctx, slices.Concat(args, []string{"-o", "json"})...)
	var stderr, seen bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); !killed && lines.Scan(); {
		var event struct{ Kind, Phase, Message string }
		check(t, json.Unmarshal(lines.Bytes(), &event))
		fmt.Fprintln(&seen, lines.Text())
		if event.Kind != "step.changed" {
			continue
		}
		changes--
		if killed = changes == 0 || event.Phase == "servers"; killed {
			check(t, cmd.Process.Kill())
			t.Logf("killed %s after %q", args[0], event.Message)
		}
	}
	if err := cmd.Wait(); err != nil && !killed {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &seen, &stderr)
	}
	return killed
}

// awaitAbandonedRequests lets the services finish what a killed client had asked
// for. No run can see a resource that is still to appear, and a test starts the
// next one sooner than a person would.
func awaitAbandonedRequests(t *testing.T) {
	t.Helper()
	abandoned := halfClosed(t)
	eventually(t, func() string {
		for _, connection := range halfClosed(t) {
			if slices.Contains(abandoned, connection) {
				return "a service to close the connection " + connection
			}
		}
		return ""
	})
}

// halfClosed lists the connections whose client has gone while the service still holds its end.
func halfClosed(t *testing.T) []string {
	t.Helper()
	const closeWait, listening = "08", "0A"
	table, err := os.ReadFile("/proc/net/tcp")
	check(t, err)
	var services, connections []string
	for line := range strings.Lines(string(table)) { // Listeners come first.
		fields := strings.Fields(line)
		switch local, remote, state := fields[1], fields[2], fields[3]; {
		case state == listening:
			services = append(services, local)
		case state == closeWait && slices.Contains(services, local):
			connections = append(connections, local+" "+remote)
		}
	}
	return connections
}
