package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/sandbox/api"
)

func (w *world) builder() teardown.Builder {
	record := w.state().Cluster()
	return teardown.Builder{
		Inventory: resource.NewInventory(w.session(api.MemberCloud)), Graph: &engine.Graph{}, Owner: resource.Owner{Name: record.Spec.Name, ID: record.ID},
	}
}

func (w *world) serverNamed(name string) string {
	all := w.added("server")
	return all[slices.IndexFunc(all, func(r api.Resource) bool { return r.Name == name })].ID
}

func (w *world) runGraph(graph *engine.Graph) error {
	return engine.Run(w.Context(), graph, engine.Options{Events: func(engine.Event) {}})
}

func TestRemovingANodeTakesWhatIsItsOwnAndNoMore(t *testing.T) {
	w := newWorld(t, api.Options{Quota: map[string]int{"instances": -1, "cores": -1, "ram": -1, "volumes": -1}})
	w.addNetwork("extra", "192.168.7.0/24")
	w.create("name: demo\nimage: debian-12\nflavor: m1.medium\nbootVolume: {size: 10}\nantiAffinity: soft\nnetwork: {additional: [extra]}\n"+
		"workers: [{name: a, count: 2}, {name: ab, count: 8}]").is(t, 0)
	before, id := w.cloud.Resources(), w.serverNamed("demo-node-1")
	for range 2 {
		b, n := w.builder(), w.state().Cluster().Spec.Nodes()[1]
		b.RemoveServerGroups([]string{"control-plane", "ab"}).After(b.RemoveNodeResources(n, true, b.RemoveServer(n, id))...)
		b.RemoveNodeIP("")
		w.check(w.runGraph(b.Graph))
	}
	var gone []string
	after := w.cloud.Resources()
	for _, r := range before {
		if !slices.Contains(after, r) {
			gone = append(gone, r.Kind+" "+r.Name[strings.LastIndex(r.Name, " ")+1:])
		}
	}
	slices.Sort(gone)
	if want := []string{"port demo-node-1", "port demo-node-1.1", "server demo-node-1", "server_group a", "volume demo-node-1"}; !slices.Equal(gone, want) {
		t.Errorf("gone are %q, want %q", gone, want)
	}
}

func TestAServerThatIsAnotherNodesIsNotRemovedByItsID(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	b, n := w.builder(), w.state().Cluster().Spec.Nodes()[1]
	n.Name = "node-7"
	b.RemoveServer(n, w.serverNamed("demo-node-1"))
	if err := w.runGraph(b.Graph); !strings.Contains(fmt.Sprint(err), "no longer has this node's owner tag") {
		t.Errorf("got %v", err)
	}
	w.counts(map[string]int{"server": 3})
}

func TestAServerIsStartedAndRebooted(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"workers: []").is(t, 0)
	project, id, compute := w.builder().Inventory.Compute, w.serverNamed("demo-node-0"), w.session(api.MemberCloud).Compute
	becomes := func(err error, want string) {
		t.Helper()
		w.check(err)
		graph := &engine.Graph{}
		graph.Add(engine.Step{ID: "idle", Check: func(ctx context.Context) (engine.Verdict, error) {
			server, err := servers.Get(ctx, compute, id).Extract()
			switch {
			case err == nil && (server.TaskState != "" || strings.Contains(server.Status, "REBOOT")):
				return engine.Wait("Nova"), nil
			case err == nil && server.Status != want:
				err = fmt.Errorf("it is idle and %s, want %s", server.Status, want)
			}
			return engine.Done(""), err
		}})
		w.check(w.runGraph(graph))
	}
	stop := func() { becomes(servers.Stop(t.Context(), compute, id).Err, "SHUTOFF") }
	stop()
	if project.Reboot(t.Context(), id, false) == nil {
		t.Error("a server that is off took a soft reboot")
	}
	becomes(project.Reboot(t.Context(), id, true), "ACTIVE")
	stop()
	becomes(project.Start(t.Context(), id, "SHUTOFF"), "ACTIVE")
	becomes(project.Reboot(t.Context(), id, false), "ACTIVE")
}
