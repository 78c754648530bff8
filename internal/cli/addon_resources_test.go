package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/keymanager/v1/secrets"

	"example.com/kcl/internal/sandbox/api"
)

const onOffice = "network: {existing: office}\n"

func TestClustersInOneProjectNeverTouchEachOthersBalancersOrVolumes(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	longer := w.withAddons("demo-2", "")
	longer.expose("demo-2")
	longer.store()
	// A namesake, and names that only begin or end like the cluster's.
	namesake := longer
	namesake.unique = "kcl-demo-0123456789abcdef"
	others := w.cloud.Resources()
	c := w.withAddons("demo", "")
	c.expose("demo")
	c.store()
	ours := w.cloud.Resources()
	for _, unique := range []string{namesake.unique, c.unique + "0", c.unique + "-" + c.id, "x" + c.unique, "demo"} {
		namesake.unique = unique
		namesake.service("web")
		namesake.serviceGroup()
		namesake.claim("pvc-1")
	}
	others = append(others, slices.DeleteFunc(w.cloud.Resources(), func(r api.Resource) bool { return slices.Contains(ours, r) })...)

	home := w.env["KCL_HOME"]
	w.loseState()
	w.kcl("delete", "demo", "--yes", "--delete-volumes").is(t, 3, "2 clusters named demo", c.id, "0123456789abcdef")
	w.env["KCL_HOME"], w.empty = home, others
	w.takeWrites()
	w.kcl("delete", "demo", "--yes", "--delete-volumes").is(t, 0, "is deleted", c.serviceName("web"), "- data volume", "- snapshot")
	w.leaves(others)
	w.sparesOthers()
}

func TestVolumesAreKeptUntilAskedForAndBlockNoNewCluster(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	first := w.withAddons("demo", "")
	first.expose("demo")
	old := first.store()
	w.kcl("delete", "demo", "--dry-run", "-o", "json").is(t, 0, `"keeps":[`, old[0], `"onRequest":true`)
	r := w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
	for _, text := range append([]string{"--id " + first.id + " --delete-volumes"}, old...) {
		if !strings.Contains(r.stderr, text) || !strings.Contains(r.stdout, text) {
			t.Fatalf("want %s in the plan and at the end: %s", text, r)
		}
	}
	w.leaves(w.empty, old...)

	second := w.withAddons("demo", "")
	fresh := second.claim("pvc-1")
	w.loseState()
	w.kcl("delete", "demo", "--yes", "--delete-volumes").is(t, 3, first.id, second.id)
	r = w.kcl("delete", "demo", "--yes", "-o", "json").is(t, 0, "An earlier cluster named demo left volumes")
	var last struct {
		Kind  string
		Keeps []struct{ ID, ClusterID string }
	}
	lines := strings.Split(strings.TrimSpace(r.stdout), "\n")
	w.check(json.Unmarshal([]byte(lines[len(lines)-1]), &last))
	if last.Kind != "kept" || len(last.Keeps) != 1 || last.Keeps[0].ID != fresh || last.Keeps[0].ClusterID != second.id {
		t.Fatalf("the last line is %+v", last)
	}
	w.kcl("delete", "demo", "--yes").is(t, 0, "nothing to delete for a cluster", fresh, old[0])
	w.kcl("delete", "demo", "--yes", "--delete-volumes", "--id", first.id).is(t, 0)
	w.leaves(w.empty, fresh)
	w.kcl("delete", "demo", "--yes", "--delete-volumes").is(t, 0)
	w.hasOnly(w.empty)
}

func TestDeleteVolumesSparesThoseThatOthersUseOrCopied(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t, "existing-network")
	c := w.withAddons("demo", onOffice)
	source, backedUp, lent := c.claim("pvc-1"), c.claim("pvc-2"), c.claim("pvc-3")
	c.claim("pvc-4", "source_volid", source)
	kept := []string{
		backedUp, c.snapshot(backedUp, fields{}), lent, c.snapshot(lent, fields{csiKey: c.unique}),
		c.plant(c.login.Volume, "volumes", "volume", fields{"name": "mine", "source_volid": source}).ID,
	}
	kept = append(kept, c.plant(c.login.Volume, "volumes", "volume", fields{
		"size": 1, "description": csiWords, "metadata": fields{csiKey: c.unique, "src_backup_id": "b"},
	}).ID)
	network := c.nodePort("demo").Network
	port := c.plant(c.login.Network, "ports", "port", fields{"network_id": network}).ID
	image := get[planted](w, c.login.Image, "images", "images?name=debian-12")[0].ID
	foreignServer := c.plant(c.login.Compute, "servers", "server", fields{
		"name": "rescue", "imageRef": image, "flavorRef": w.state().Cluster().Choices.Flavors["m1.medium"].ID, "networks": []fields{{"port": port}},
		"block_device_mapping_v2": []fields{
			{"source_type": "image", "destination_type": "local", "uuid": image, "boot_index": 0},
			{"source_type": "volume", "destination_type": "volume", "uuid": lent},
		},
	}).ID

	w.kcl("delete", "demo", "--yes", "--delete-volumes").
		is(t, 0, "attached to server rescue", "a copy that the cluster did not create", "restored from a backup", "its snapshot "+kept[1])
	w.leaves(w.empty, append(kept, port, foreignServer)...)
}

func TestDeleteKeepsWhatTheUserBroughtOrShares(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t, "existing-network")
	c := w.withAddons("demo", onOffice)
	brought, spare := c.address("mine", ""), c.address(c.serviceWords(), "")
	time.Sleep(1100 * time.Millisecond) // Times are in whole seconds.
	ingress := c.balancer("kube_ingress_" + c.unique + "_default_shop")
	c.send(c.login.Network, http.MethodPut, "floatingips/"+brought.ID, "floatingip", fields{"port_id": ingress.VIP, "description": c.ingressWords()})
	later := c.address("mine too", c.balancer(c.serviceName("pinned")).VIP)
	going := w.cloud.Resources()

	c.address(c.serviceWords(), c.balancer(c.serviceName("web"), c.serviceName("web"), "kube_service_kubernetes_default_web").VIP)
	c.balancer("by-hand", c.serviceName("guest"))
	c.plant(c.login.Network, "ports", "port", fields{"network_id": c.nodePort("demo").Network, "security_groups": []string{c.serviceGroup().ID}})
	kept := []string{brought.ID, spare.ID, later.ID}
	for _, r := range w.cloud.Resources() {
		if !slices.Contains(going, r) {
			kept = append(kept, r.ID)
		}
	}

	w.loseState()
	w.kcl("delete", "demo", "--yes").is(t, 0, "older than its load balancer", spare.ID,
		"another cluster's Service shares it", "used it, and did not create it", "uses it, and is not the cluster's")
	w.leaves(w.empty, kept...)
	w.kcl("delete", "demo", "--yes").is(t, 0, "nothing to delete for a cluster")
	w.withAddons("demo", onOffice)
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.leaves(w.empty, kept...)
}

func TestDeleteFindsABalancerThatAppearsAfterThePlan(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	c := w.withAddons("demo", "")
	var once sync.Once
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/servers/") {
			once.Do(func() {
				c.service("late")
				c.serviceGroup()
			})
		}
		cloud.ServeHTTP(rw, r)
	})
	w.kcl("delete", "demo", "--yes").is(t, 0, "delete load balancer "+c.serviceName("late"))
	w.hasOnly(w.empty)
}

func (c controllers) tlsKey(cluster string) string {
	client, err := c.login.KeyManager()
	c.check(err)
	created, err := secrets.Create(c.Context(), client, secrets.CreateOpts{Name: "kube_ingress_" + cluster + "_default_shop_tls"}).Extract()
	c.check(err)
	return path.Base(created.SecretRef)
}

func TestDeleteRemovesTheTLSKeysOfItsOwnIngresses(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	c := w.withAddons("demo", "")
	var others []string
	for range 11 {
		others = append(others, c.tlsKey("kcl-demo-0123456789abcdef"))
	}
	own := c.tlsKey(c.unique)
	w.kcl("delete", "demo", "--dry-run").is(t, 0, own)
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.leaves(w.empty, others...)
}

func TestABarbicanThatRefusesDoesNotStopADelete(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	c := w.withAddons("demo", "")
	key := c.tlsKey(c.unique)
	w.interceptWith(refusing(http.StatusForbidden, "/key-manager"))
	w.kcl("delete", "demo", "--yes").is(t, 0, "TLS keys of Ingresses in Barbican, they remain")
	w.leaves(w.empty, key)
}

// showAs lets status replace ACTIVE in Octavia's lists.
func showAs(status func() string, next interceptor) interceptor {
	return func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, "/loadbalancers") {
			next(rw, r, cloud)
			return
		}
		reply := httptest.NewRecorder()
		cloud.ServeHTTP(reply, r)
		rw.Header().Set("Content-Type", "application/json")
		rw.WriteHeader(reply.Code)
		_, _ = rw.Write(bytes.ReplaceAll(reply.Body.Bytes(), []byte(`"ACTIVE"`), fmt.Appendf(nil, "%q", status())))
	}
}

func TestDeleteWaitsForAPendingBalancerAndRemovesABrokenOne(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	c := w.withAddons("demo", "")
	c.service("web")
	var lists, deletes atomic.Int32
	const pendingLists = 6
	w.interceptWith(showAs(func() string {
		if lists.Add(1) <= pendingLists {
			return "PENDING_UPDATE"
		}
		return "ERROR"
	}, func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/loadbalancers/") {
			if lists.Load() <= pendingLists {
				t.Error("a pending load balancer was sent a delete")
			}
			if deletes.Add(1) == 1 {
				http.Error(rw, `{"faultstring": "Invalid state PENDING_UPDATE of loadbalancer resource"}`, http.StatusConflict)
				return
			}
		}
		cloud.ServeHTTP(rw, r)
	}))
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(w.empty)
}

func TestDeleteWaitsForOctaviasLastPort(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t, "ovn")
	c := w.withAddons("demo", "")
	health := c.plant(c.login.Network, "ports", "port", fields{"name": "ovn-lb-hm-" + c.subnet, "network_id": c.nodePort("demo").Network})
	var lists atomic.Int32
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/ports") && len(w.added("server")) == 0 && lists.Add(1) == 5 {
			if response, err := c.login.Network.Delete(t.Context(), c.login.Network.ServiceURL("ports", health.ID), nil); err == nil {
				_ = response.Body.Close()
			}
		}
		cloud.ServeHTTP(rw, r)
	})
	w.kcl("delete", "demo", "--yes", "-o", "json").is(t, 0, "Octavia to remove its port "+health.ID)
	w.hasOnly(w.empty)
}

func refusing(status int, paths ...string) interceptor {
	return func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if slices.ContainsFunc(paths, func(path string) bool { return strings.Contains(r.URL.Path, path) }) {
			http.Error(rw, `{"faultstring": "no"}`, status)
			return
		}
		cloud.ServeHTTP(rw, r)
	}
}

func TestOctaviaAndCinderAreNotAskedAboutAClusterThatNeverUsedThem(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	w.create(minimal+plainCluster).is(t, 0)
	w.interceptWith(refusing(http.StatusInternalServerError, "/lbaas/", "/volumes", "/snapshots"))
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(w.empty)
}

func TestMemberWithoutOctaviasRoleIsWarnedAndAnotherFinishes(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t, "existing-network")
	w.withAddons("demo", onOffice+"api: {endpoint: octavia}\ncontrolPlane: {count: 3}\n").service("web")
	whole := w.cloud.Resources()
	w.interceptWith(refusing(http.StatusForbidden, "/lbaas/"))
	w.kcl("delete", "demo", "--yes").is(t, 1, "list each load balancer", "403")
	w.hasOnly(whole)

	w.loseState()
	w.kcl("delete", "demo", "--yes").is(t, 0, "If the cluster has load balancers, they remain")
	w.counts(map[string]int{"server": 0, "loadbalancer": 2})
	w.interceptWith(nil)
	w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted", "demo-api")
	w.hasOnly(w.empty)
}

func TestACrashAtAnyWriteOfADeleteLeaksNothingThatTheAddonsMade(t *testing.T) {
	t.Parallel()
	start := func() *world {
		w := roomyWorld(t)
		other := w.withAddons("demo-2", "")
		other.expose("demo-2")
		other.store()
		w.empty = w.cloud.Resources()
		return w
	}
	build := func(w *world) {
		w.loseState()
		c := w.withAddons("demo", "")
		c.expose("demo")
		c.store()
		own := c.plant(c.login.LoadBalancer, "lbaas/loadbalancers", "loadbalancer", fields{"name": "demo-api", "description": c.mark("demo"), "vip_subnet_id": c.subnet})
		c.address(c.mark("demo"), own.VIP)
		w.takeWrites()
	}
	args := []string{"delete", "demo", "--yes", "--delete-volumes"}
	slots := make(chan *world, 6)
	for range cap(slots) {
		slots <- start()
	}
	clean := <-slots
	build(clean)
	clean.kcl(args...).is(t, 0)
	cuts := clean.cutsOf()
	slots <- clean

	var workers sync.WaitGroup
	for i, at := range cuts {
		w := <-slots
		workers.Go(func() {
			defer func() { slots <- w }()
			t.Run(fmt.Sprint(at), func(t *testing.T) {
				w.T = t
				build(w)
				w.runUntil(at, "", args...)
				again := slices.Clone(args)
				if i%4 == 1 || i%4 == 2 {
					w.loseState()
					// After the last write, neither the cloud nor the new home has a trace of the cluster.
					again = append(again, fmt.Sprint("--ignore-not-found=", at.handled && strings.Contains(at.write, "/volumes/")))
				}
				w.kcl(again...).is(t, 0)
				w.hasOnly(w.empty)
				w.sparesOthers()
			})
		})
	}
	workers.Wait()
}
