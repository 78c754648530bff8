package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

const onVolumes = minimal + "bootVolume: {size: 10}\n"

func (w *world) posts(suffix string) (count int) {
	for _, write := range w.takeWrites() {
		if fields := strings.Fields(write); fields[0] == http.MethodPost && strings.HasSuffix(fields[1], suffix) {
			count++
		}
	}
	return count
}

func TestServerThatFailsToBuildShowsItsFaultAndIsReplacedTwiceAtMost(t *testing.T) {
	t.Parallel()
	for name, file := range map[string]string{"local disk": minimal, "boot volume": onVolumes} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			w.check(w.cloud.Inject(api.Fault{Kind: api.FaultServerError, Name: "node-1", Times: 4}))
			w.create(file).is(t, 1, "replace server demo-node-1 (2 of 2)", "failed to build 3 times", api.ServerFault)
			if sent := w.posts("/servers"); sent != 5 {
				t.Errorf("%d servers were requested", sent)
			}
			w.comesAndGoes(file, func() { w.counts(map[string]int{"server": 3}) }, "remove server demo-node-1", "(1 of 2)", api.ServerFault)
		})
	}
}

func TestVolumeThatFailsToBuildIsReplaced(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.check(w.cloud.Inject(api.Fault{Kind: api.FaultVolumeError, Name: "node-2", Times: 1}))
	w.comesAndGoes(onVolumes, func() { w.counts(map[string]int{"volume": 3}) }, "replace volume demo-node-2 (1 of 2)")
}

func TestVolumeOfADeletedServerIsRenewedUnlessItHoldsEtcd(t *testing.T) {
	// The server is still being deleted when create runs.
	w := newWorld(t, api.Options{DeleteTime: 2 * time.Second})
	w.create(onVolumes).is(t, 0)
	store, before := w.state(), w.added("volume")
	w.check(store.Persist())
	w.check(store.Update(func(c *state.Cluster) { c.EtcdClusterID = "1" }))
	lose := func(node string) {
		w.check(store.UpdateNode(node, func(n *state.Node) { n.HostKey.Public = "reached" }))
		w.check(servers.Delete(t.Context(), w.session(api.MemberCloud).Compute, store.Node(node).ServerID).Err)
	}
	lose("node-1")
	w.create(onVolumes).is(t, 3, "boot volume demo-node-1, whose server is gone", "--allow-destroy")
	w.create(onVolumes, "--allow-destroy").is(t, 0, "delete boot volume demo-node-1, whose server is gone")
	after := w.added("volume")
	if len(after) != 3 || after[0] != before[0] || after[1] == before[1] {
		t.Errorf("the volumes were %v, and are %v", before, after)
	}
	lose("node-0")
	w.create(onVolumes).is(t, 3, "etcd is on its boot volume", "--source demo-node-0")
	if kept := w.added("volume"); len(kept) != 3 || kept[0] != before[0] {
		t.Errorf("the control plane's volume is not among %v", kept)
	}
}

func TestCopyOfABootVolumeIsNeverTakenForADuplicate(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(onVolumes).is(t, 0)
	store := w.state()
	w.check(store.Persist())
	w.check(store.UpdateNode("node-0", func(n *state.Node) { n.HostKey.Public = "reached" }))
	// A restore copies the owner tags. Only a newer Cinder says that it was one.
	for name, sign := range map[string]string{"restored": "src_backup_id", "restored long ago": "note"} {
		ownerTags := map[string]string{"kcl-cluster": "demo", "kcl-id": store.Cluster().ID, "kcl-node": "node-0", sign: "1"}
		w.check(volumes.Create(t.Context(), w.session(api.MemberCloud).Volume, volumes.CreateOpts{Name: name, Size: 10, Metadata: ownerTags}, nil).Err)
	}
	w.create(onVolumes).is(t, 0, "Nothing to change")
	w.kcl("delete", "demo", "--yes").is(t, 0, "restored long ago")
	if left := w.added("volume"); len(left) != 1 || left[0].Name != "restored" {
		t.Errorf("left: %v", left)
	}
}

func TestVolumeThatNeverBootedFollowsTheFile(t *testing.T) {
	w := newWorld(t, api.Options{Services: api.Services{VolumeZones: []string{"nova", "annex"}}})
	w.check(w.cloud.Inject(api.Fault{Kind: api.FaultServerError}))
	const alone = minimal + "workers: []\n"
	w.create(alone+"bootVolume: {size: 10}").is(t, 1, api.ServerFault)
	w.create(alone+"bootVolume: {size: 10, zone: annex}").is(t, 1, "does not match the cluster file", api.ServerFault)
	w.cloud.ClearFaults()
	w.comesAndGoes(alone+"bootVolume: {size: 10, zone: annex, type: fast}", func() { w.counts(map[string]int{"volume": 1}) }, "does not match the cluster file")
}

func TestAFifthOfAllRequestsMayFail(t *testing.T) {
	t.Parallel()
	for seed, identity := range []string{"{}", "{mode: application-credential}", "{trustee: sandbox-trustee}"} {
		t.Run(identity, func(t *testing.T) {
			w := newWorld(t, api.Options{PageSize: 2})
			w.check(w.cloud.Inject(api.Fault{Kind: api.FaultMixed, Rate: 0.2, Seed: uint64(seed), Delay: time.Millisecond}))
			w.check(w.cloud.Inject(api.Fault{Kind: api.FaultLostReply, Rate: 0.05, Seed: uint64(seed) + 100}))
			w.create(onVolumes+"identity: "+identity).is(t, 0)
			w.counts(map[string]int{"server": 3, "volume": 3, "server_group": 2, "network": 1, "router": 1, "floatingip": 1, "port": 4})
			if w.state().Cluster().Credential.NoAccessRules {
				t.Error("a fault was taken for a cloud without access rules")
			}
			w.kcl("delete", "demo", "--yes").is(t, 0)
			w.hasOnly(w.empty)
			if fired := w.cloud.Faults()[0].FiredAs; len(fired) != 4 {
				t.Errorf("not every kind of fault was met: %v", fired)
			}
		})
	}
}

func TestRateLimitedCloudIsWaitedFor(t *testing.T) {
	options := profile(t, "rate-limit")
	options.Quota = map[string]int{"instances": -1, "cores": -1, "ram": -1}
	w := newWorld(t, options)
	w.create(minimal+"workers: [{count: 30}]").is(t, 0)
	w.counts(map[string]int{"server": 31})
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(w.empty)
	if w.cloud.Throttled() == 0 {
		t.Skip("this machine is too slow to reach the limit")
	}
}

func TestTrustThatIsMadeAndRefusedIsFoundAndNotMadeAgain(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if !isWrite(r) || !strings.HasSuffix(r.URL.Path, "/trusts") {
			cloud.ServeHTTP(rw, r)
			return
		}
		cloud.ServeHTTP(httptest.NewRecorder(), r)
		rw.Header().Set("X-Openstack-Request-Id", "req-1234")
		rw.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(rw, `{"error": {"message": "Additional properties are not allowed."}}`)
	})
	w.create(minimal).is(t, 1, "Additional properties are not allowed.", "req-1234")
	for _, write := range w.takeWrites() {
		if strings.Contains(write, "/trusts ") && strings.Contains(write, "delegation") {
			t.Errorf("a field that Keystone may refuse was sent: %s", write)
		}
	}
	w.comesAndGoes(minimal, func() {
		w.counts(map[string]int{"trust": 1, "user": 1})
		if sent := w.posts("/trusts"); sent > 0 {
			t.Errorf("the trust was requested %d more times", sent)
		}
	})
}

func TestSecondProcessIsRefusedUntilTheFirstIsKilled(t *testing.T) {
	w := newWorld(t, api.Options{})
	reached, once := make(chan struct{}), sync.Once{}
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if !isWrite(r) || !strings.HasSuffix(r.URL.Path, "/servers") {
			cloud.ServeHTTP(rw, r)
			return
		}
		once.Do(func() { close(reached) })
		<-r.Context().Done()
	})
	first := exec.CommandContext(t.Context(), "kcl", "create", "-f", "-", "--yes", "--until", "servers")
	first.Stdin = strings.NewReader(minimal)
	for name, value := range w.env {
		first.Env = append(first.Env, name+"="+value)
	}
	w.check(first.Start())
	select {
	case <-reached:
	case <-time.After(patience):
		t.Fatal("the first process requested no server")
	}
	w.create(minimal).is(t, 3, "another kcl is changing cluster demo")
	w.kcl("delete", "demo", "--yes").is(t, 3, "another kcl is changing cluster demo")
	w.kcl("status").is(t, 0, "unfinished")

	w.check(first.Process.Kill())
	_ = first.Wait()
	w.interceptWith(nil)
	w.comesAndGoes(minimal, func() { w.counts(map[string]int{"server": 3}) })
}
