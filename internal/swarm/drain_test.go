package swarm

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

// managers is a swarm's API, over nodes whose IDs are their names.
type managers struct {
	*testing.T
	*API
	listed []swarmNode
	tasks  string
}

// newManagers takes, for each node, its reachability if it is a manager, and "" if not.
func newManagers(t *testing.T, reachability ...string) *managers {
	m := &managers{T: t, tasks: "[]"}
	for i, reach := range reachability {
		n := swarmNode{ID: fmt.Sprint("n", i)}
		n.Description.Hostname, n.Status.State = n.ID, "ready"
		n.Spec.Labels, n.Spec.Role, n.Spec.Availability = map[string]string{poolLabel: "p"}, roleWorker, "pause"
		if reach != "" {
			n.Spec.Role, n.ManagerStatus = roleManager, &struct{ Reachability string }{reach}
		}
		m.listed = append(m.listed, n)
	}
	m.API = daemon(t, "1.41", m.serve)
	return m
}

func (m *managers) serve(w http.ResponseWriter, r *http.Request) {
	words := strings.Split(r.URL.Path, "/")[2:]
	i := slices.IndexFunc(m.listed, func(n swarmNode) bool { return slices.Contains(words, n.ID) })
	switch {
	case words[0] == "tasks":
		fmt.Fprint(w, m.tasks)
	case words[0] == "services":
		fmt.Fprint(w, `{"Spec": {"Name": "web"}}`)
	case r.Method == http.MethodGet:
		_ = json.NewEncoder(w).Encode(m.listed)
	case r.Method == http.MethodPost:
		m.listed[i].Spec.Labels = nil
		if _ = json.NewDecoder(r.Body).Decode(&m.listed[i].Spec); m.listed[i].Spec.Role == roleWorker {
			m.listed[i].ManagerStatus = nil
		}
	case m.listed[i].ManagerStatus != nil:
		http.Error(w, `{"message": "it must be demoted first"}`, http.StatusBadRequest)
	default:
		m.listed = slices.Delete(m.listed, i, i+1)
	}
}

func firstServer() Server { return Server{Name: "n0", Address: netip.MustParseAddr("10.0.0.5")} }

func (m *managers) run(check func(context.Context, Server) (engine.Verdict, error)) error {
	graph := &engine.Graph{}
	graph.Add(engine.Step{ID: "step", Check: func(ctx context.Context) (engine.Verdict, error) { return check(ctx, firstServer()) }})
	return engine.Run(m.Context(), graph, engine.Options{Events: func(engine.Event) {}})
}

func (m *managers) leaves(check func(context.Context, Server) (engine.Verdict, error), want string) {
	m.Helper()
	if err := m.run(check); err != nil {
		m.Fatal(err)
	}
	if got := fmt.Sprint(m.listed[0].Spec.Availability, " ", m.listed[0].Spec.Labels); got != want {
		m.Errorf("the node is %s, want %s", got, want)
	}
}

func (m *managers) drain(ctx context.Context, server Server) (engine.Verdict, error) {
	return m.Drained(ctx, server, false)
}

func TestOnlyKclsOwnDrainIsUndone(t *testing.T) {
	m := newManagers(t, "")
	m.leaves(m.drain, "drain map[kcl.drained:pause kcl.pool:p]")
	m.leaves(m.Uncordoned, "pause map[kcl.pool:p]")
	m.listed[0].Spec.Availability = availabilityDrain
	m.leaves(m.drain, "drain map[kcl.pool:p]")
	m.leaves(m.Uncordoned, "drain map[kcl.pool:p]")
}

func TestADrainNamesTheTaskThatStaysUnlessTheNodeIsDown(t *testing.T) {
	m := newManagers(t, "")
	m.listed[0].Spec.Availability = availabilityDrain
	m.tasks = `[{"ID": "plain", "Status": {"State": "running"}}, {"ID": "old", "ServiceID": "s", "Status": {"State": "shutdown"}},
		{"ID": "slow", "ServiceID": "s", "Status": {"State": "running"}}]`
	if verdict, err := m.drain(t.Context(), firstServer()); err != nil || !strings.Contains(fmt.Sprint(verdict), "task slow of service web") {
		t.Errorf("got %v, %v", verdict, err)
	}
	m.listed[0].Status.State = "down"
	m.leaves(m.drain, "drain map[kcl.pool:p]")
}

func TestAManagerIsRemovedOnlyIfTheRestHaveAQuorum(t *testing.T) {
	const up, down = "reachable", "unreachable"
	for _, c := range []struct {
		nodes   []string
		refusal string
	}{
		{[]string{up, ""}, "only manager"}, {[]string{up, up, down}, "no quorum"}, {[]string{up, up, up, down, down}, "no quorum"},
		{[]string{up, up}, ""}, {[]string{down, up, up}, ""}, {[]string{up, up, up, up, down}, ""}, {[]string{"", up}, ""},
	} {
		m := newManagers(t, c.nodes...)
		err := m.run(m.NodeRemoved)
		kept := m.listed[0].ID == "n0" && m.listed[0].Spec.Role == roleManager
		if c.refusal == "" && (err != nil || len(m.listed) != len(c.nodes)-1) || c.refusal != "" && (!kept || !strings.Contains(fmt.Sprint(err), c.refusal)) {
			t.Errorf("%q: %v, and %d are left", c.nodes, err, len(m.listed))
		}
	}
}

func TestANamesakeIsNotRemoved(t *testing.T) {
	m := newManagers(t, "")
	m.listed[0].Spec.Labels, m.listed[0].Status.Addr = nil, "10.0.0.99"
	m.leaves(m.drain, "pause map[]")
	m.leaves(m.NodeRemoved, "pause map[]")
}

func TestANodeWithNoLabelIsKnownByItsAddress(t *testing.T) {
	for _, reachability := range []string{"", "reachable"} {
		m := newManagers(t, reachability, "reachable")
		m.listed[0].Spec.Labels, m.listed[0].Status.Addr = nil, firstServer().Address.String()
		m.leaves(m.drain, "drain map[kcl.drained:pause]")
		if err := m.run(m.NodeRemoved); err != nil || len(m.listed) != 1 {
			t.Errorf("%q: %v, and %d are left", reachability, err, len(m.listed))
		}
	}
}

func TestLabelsFollowTheFileAndOthersStay(t *testing.T) {
	m := newManagers(t, "")
	m.listed[0].Spec.Labels = map[string]string{poolLabel: "p", "a": "1", "b": "1", "theirs": "1"}
	label := func(now, former map[string]string) func(context.Context, Server) (engine.Verdict, error) {
		machine := Machine{Node: spec.Node{Pool: "p", Custom: spec.Custom{Labels: now}}, Former: spec.Custom{Labels: former}}
		return func(context.Context, Server) (engine.Verdict, error) { return machine.label(m.API, m.listed[0]), nil }
	}
	first := map[string]string{"a": "1", "b": "1"}
	m.leaves(label(first, first), "pause map[a:1 b:1 kcl.pool:p theirs:1]")
	m.leaves(label(map[string]string{"a": "2"}, first), `pause map[a:2 kcl.labels:["a"] kcl.pool:p theirs:1]`)
	m.leaves(label(nil, map[string]string{"theirs": "1"}), "pause map[kcl.labels:[] kcl.pool:p theirs:1]")
}
