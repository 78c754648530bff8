//go:build linux && openstack

package openstack

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/content"
	"example.com/kcl/internal/sandbox/machine"
)

// realFlavor is the flavor whose servers a hypervisor boots.
const realFlavor = "m1.real"

// hypervisor runs a project's servers on the sandbox's machines. It does the
// work of libvirt for Nova's driver (services/python/relay.py), and that of Neutron's agents.
type hypervisor struct {
	project *project
	host    *machine.Host
	mirror  *content.Mirror
	// connecting keeps an older topology from overtaking a newer one.
	connecting sync.Mutex
}

// startHypervisor gives the project realFlavor. There can be one at a time.
func startHypervisor(t *testing.T, p *project) *hypervisor {
	t.Helper()
	h := &hypervisor{project: p}
	h.openMachines(t)

	nova := httptest.NewServer(h.routes(t))
	t.Cleanup(nova.Close)
	flavor := "flavors/" + p.operator.compute.create(t, "flavors", "flavor",
		object{"name": realFlavor, "vcpus": 2, "ram": 4096, "disk": 40, "os-flavor-access:is_public": false})
	t.Cleanup(func() { check(t, p.operator.compute.try(context.Background(), http.MethodDelete, flavor, nil, nil)) })
	p.operator.compute.call(t, http.MethodPost, flavor+"/os-extra_specs", object{"extra_specs": object{"kcl:hypervisor": nova.URL}}, nil)
	p.operator.compute.call(t, http.MethodPost, flavor+"/action", object{"addTenantAccess": object{"tenant": p.id}}, nil)

	var following sync.WaitGroup
	following.Go(func() { h.followNeutron(t) })
	t.Cleanup(following.Wait)
	return h
}

func (h *hypervisor) openMachines(t *testing.T) {
	t.Helper()
	built, err := content.Build(t.Context(), content.Options{Cache: os.Getenv("KCL_SANDBOX_CACHE")})
	check(t, err)

	// The directory is always the same, so that each run sweeps up the disks and cgroups of a killed one.
	dir := filepath.Join(os.Getenv("KCL_TEST_OPENSTACK"), "machines")
	turn := flock.New(dir + ".lock")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if _, err := turn.TryLockContext(ctx, time.Second); err != nil {
		t.Fatalf("wait for another run of this suite to leave %s: %v", dir, err)
	}
	t.Cleanup(func() { check(t, turn.Close()) })
	h.host, err = machine.Open(t.Context(), machine.Config{Dir: dir, Images: built.Images()})
	check(t, err)
	t.Cleanup(func() { check(t, h.host.Close()) })

	h.mirror, err = built.Mirror(compute.External{}.ServiceAddress())
	check(t, err)
	t.Cleanup(func() { check(t, h.mirror.Close()) })
	listener, err := h.host.Listen(netip.AddrPortFrom(compute.External{}.ServiceAddress(), 443))
	check(t, err)
	go func() { _ = h.mirror.Serve(listener) }() // If it ends early, the nodes' downloads fail and say so.
}

// siteDefaults are the sandbox's for its nodes, which are containers on this machine's disk.
func (h *hypervisor) siteDefaults() object {
	defaults := h.mirror.SiteDefaults()
	defaults["kubelet"] = object{
		"imageGCHighThresholdPercent": 100,
		"evictionHard":                object{"nodefs.available": "0%", "imagefs.available": "0%", "nodefs.inodesFree": "0%"},
	}
	defaults["kubeProxy"] = object{"conntrack": object{"maxPerCore": 0}}
	// With no DHCP agent, a node knows only the resolvers that its subnet names.
	defaults["network"] = object{"dns": []netip.Addr{compute.External{}.ServiceAddress()}}
	return defaults
}

func (h *hypervisor) routes(t *testing.T) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, handler func(r *http.Request, id string) ([]byte, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			reply, err := handler(r, r.PathValue("id"))
			if err != nil {
				t.Errorf("Nova's %s %s: %v", r.Method, r.URL, err)
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = w.Write(reply) // Nova reports a reply that it did not get.
		})
	}
	handle("PUT /servers/{id}", func(r *http.Request, id string) ([]byte, error) { return nil, h.spawn(r, id) })
	handle("DELETE /servers/{id}", func(r *http.Request, id string) ([]byte, error) { return nil, h.host.Destroy(r.Context(), id) })
	handle("GET /servers/{id}/console", func(_ *http.Request, id string) ([]byte, error) { return h.host.Console(id) })
	return mux
}

func (h *hypervisor) spawn(r *http.Request, id string) error {
	server := compute.Server{ID: id, Image: "debian-12"}
	if err := json.NewDecoder(r.Body).Decode(&server); err != nil {
		return err
	}
	if err := h.connect(r.Context()); err != nil {
		return err
	}
	return h.host.Start(r.Context(), server)
}

func (h *hypervisor) connect(ctx context.Context) error {
	h.connecting.Lock()
	defer h.connecting.Unlock()
	topology, err := h.project.topology(ctx)
	if err != nil {
		return err
	}
	return h.host.Connect(ctx, topology)
}

// followNeutron puts changes in force some time after their reply, as real agents do.
func (h *hypervisor) followNeutron(t *testing.T) {
	for {
		select {
		case <-t.Context().Done():
			return
		case <-time.After(3 * time.Second):
		}
		// Lists that are read in the middle of a change may disagree. The next round fixes that.
		if err := h.connect(t.Context()); err != nil && t.Context().Err() == nil {
			t.Log("follow Neutron:", err)
		}
	}
}
