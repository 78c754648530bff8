package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

// newLockWorld has a cluster that counts as finished, and has no server to dial.
func newLockWorld(t *testing.T, options api.Options) *world {
	w := newWorld(t, options)
	w.creator().createUntil("network").is(t, 0)
	w.editRecord(func(c *state.Cluster) { c.Milestones[state.CreateFinished] = true })
	return w
}

func (w *world) rerun(flags ...string) result { return w.creator().createUntil("network", flags...) }

func (w *world) clusterLock() clusterlock.Lock {
	return clusterlock.New(resource.NewInventory(w.session(api.ColleagueCloud)), resource.Owner{Name: "demo", ID: w.creator().store().Cluster().ID})
}

func (w *world) isLocked() bool {
	_, held := sure(w.clusterLock().Read(w.Context())).Rival("")
	return held
}

func (w *world) lockAs(run string) {
	sure(w.clusterLock().Take(w.Context(), clusterlock.Claim{Run: run, Holder: "Zoë B@desk", Operation: "rotate certs"}))
}

func writesPort(r *http.Request) bool { return isWrite(r) && strings.Contains(r.URL.Path, "/ports") }

// raceFor lets no write of a port through until every runner has read the lock. It returns who got it.
func (w *world) raceFor(runners int) (winners []string) {
	var arrived atomic.Int32
	ready := make(chan struct{})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if writesPort(r) {
			if arrived.Add(1) == int32(runners) {
				close(ready)
			}
			select {
			case <-ready:
			case <-time.After(time.Minute):
			}
		}
		cloud.ServeHTTP(rw, r)
	})
	defer w.interceptWith(nil)
	var (
		all  sync.WaitGroup
		errs = make([]error, runners)
	)
	for i := range runners {
		lock := w.clusterLock()
		all.Go(func() { _, errs[i] = lock.Take(w.Context(), clusterlock.Claim{Run: fmt.Sprint(i)}) })
	}
	all.Wait()
	for i, err := range errs {
		if err == nil {
			winners = append(winners, fmt.Sprint(i))
		} else if !failure.Is(err, failure.Refused) {
			w.Error(err)
		}
	}
	return winners
}

func TestOfRunsThatRaceForTheLockOneGetsIt(t *testing.T) {
	t.Parallel()
	for name, noIfMatch := range map[string]bool{"with If-Match": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			options := api.Options{}
			options.Network.NoIfMatch = noIfMatch
			w := newLockWorld(t, options)
			w.racesHaveOneWinner(len(w.added("port"))+1, "to make it", "to take it")
		})
	}
	t.Run("with no port to spare", func(t *testing.T) {
		w := newLockWorld(t, api.Options{Quota: map[string]int{"port": 3}})
		w.rerun().is(t, 0)
		w.racesHaveOneWinner(len(w.added("port")), "to swap it")
	})
}

func (w *world) racesHaveOneWinner(ports int, races ...string) {
	for _, race := range races {
		winners := w.raceFor(4)
		if len(winners) != 1 {
			w.Fatalf("the race %s was won by %v", race, winners)
		}
		w.check(w.clusterLock().Release(w.Context(), winners[0], state.Version{}))
		w.counts(map[string]int{"port": ports})
	}
}

func TestABidForTheLockThatWasLeftBehindIsCleared(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	w.rerun().is(t, 0)
	ports, colleague := w.added("port"), w.member(api.ColleagueCloud)
	for _, clear := range []func() result{func() result { return w.rerun() }, func() result { return colleague.kcl("unlock", "demo", "--yes") }} {
		w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
			if writesPort(r) && r.Method == http.MethodPut {
				rw.WriteHeader(http.StatusForbidden)
				return
			}
			cloud.ServeHTTP(rw, r)
		})
		w.rerun().is(t, 1, "write the cluster's lock")
		w.interceptWith(nil)
		colleague.kcl("delete", "demo", "--yes").is(t, 3, "is changing")
		if clear().is(t, 0); !slices.Equal(w.added("port"), ports) {
			t.Fatalf("the ports are %v, not %v", w.added("port"), ports)
		}
	}
}

func TestALockKeepsOutEveryChangeUntilItIsBroken(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	w.lockAs("theirs")
	w.takeWrites()
	w.rerun().is(t, 3, "Zoë B@desk (kcl rotate certs) is changing cluster demo", "kcl unlock demo")
	w.kcl("unprotect", "demo", "--yes").is(t, 3, "is changing")
	w.kcl("delete", "demo", "--yes").is(t, 3, "is changing")
	colleague := w.member(api.ColleagueCloud)
	colleague.kcl("delete", "demo", "--yes").is(t, 3, "is changing")
	w.rerun("--dry-run").is(t, 0, "holds the cluster's lock")
	w.kcl("unlock", "--dry-run").is(t, 0, "release the lock held by Zoë B@desk")
	w.kcl("unlock").is(t, 2, "Pass --yes")
	if writes := w.takeWrites(); len(writes) > 0 {
		t.Errorf("the cloud was sent %q", writes)
	}

	colleague.kcl("unlock", "demo", "--yes").is(t, 0, "is not locked")
	if err := w.clusterLock().Renew(t.Context(), clusterlock.Claim{Run: "theirs"}, state.Version{}); !errors.Is(err, clusterlock.ErrLost) {
		t.Errorf("the broken claim was renewed: %v", err)
	}
	w.rerun().is(t, 0, "Nothing to change")
	if w.isLocked() {
		t.Error("the run kept the lock")
	}
	w.kcl("delete", "demo", "--yes").is(t, 0, "demo-lock ")
	w.hasOnly(w.empty)
}

func TestALockExpiresByTheCloudsClock(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	w.lockAs("theirs")
	cloudIsAhead := func(by time.Duration) {
		w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
			rw.Header().Set("Date", time.Now().Add(by).UTC().Format(http.TimeFormat))
			cloud.ServeHTTP(rw, r)
		})
	}
	cloudIsAhead(clusterlock.TTL - time.Minute)
	w.rerun().is(t, 3, "is changing")
	cloudIsAhead(clusterlock.TTL + time.Second)
	w.rerun().is(t, 0)
}

// freesLock is true of the request that ends a run.
func (w *world) freesLock(r *http.Request) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return r.Method == http.MethodPut && writesPort(r) && !strings.Contains(w.writes[len(w.writes)-1], "run=")
}

func TestOnlyTheHomeOfADeadRunTakesItsLockBack(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if w.freesLock(r) {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.rerun().is(t, 0, "could not be released")
	w.interceptWith(nil)

	twin := w.member(api.MemberCloud)
	w.check(os.CopyFS(twin.env["KCL_HOME"], os.DirFS(w.env["KCL_HOME"])))
	twin.createUntil("network").is(t, 3, "demo@", "(kcl create)")
	w.rerun().is(t, 0)
	twin.createUntil("network").is(t, 0)
}

func TestALostReplyDoesNotLoseTheLock(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	ports := len(w.added("port"))
	var writes atomic.Int32
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if writesPort(r) && writes.Add(1)%2 == 1 {
			cloud.ServeHTTP(httptest.NewRecorder(), r)
			rw.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.rerun().is(t, 0)
	if w.counts(map[string]int{"port": ports + 1}); w.isLocked() {
		t.Error("the run kept the lock")
	}
}

func TestWithNoBidAndNoIfMatchARunThatWasOverwrittenChangesNothing(t *testing.T) {
	options := api.Options{Quota: map[string]int{"port": 3}}
	options.Network.NoIfMatch = true
	w := newLockWorld(t, options)
	w.rerun().is(t, 0)
	w.rerun().is(t, 0, "may not block a run", "Quota exceeded")

	// Another run, which read the lock while it was free, writes just after this one.
	var overwritten atomic.Bool
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if cloud.ServeHTTP(rw, r); writesPort(r) && r.Method == http.MethodPut && !overwritten.Swap(true) {
			late := httptest.NewRequestWithContext(r.Context(), r.Method, r.URL.Path, strings.NewReader(`{"port": {"name": "demo-lock run=late until=2999-01-01T00:00:00Z by=rival"}}`))
			late.Header = r.Header
			cloud.ServeHTTP(httptest.NewRecorder(), late)
		}
	})
	w.takeWrites()
	w.kcl("delete", "demo", "--yes").is(t, 1, "lost the cluster's lock", "rival")
	if writes := w.takeWrites(); len(writes) != 2 || !w.isLocked() {
		t.Errorf("the cloud was sent %q", writes)
	}
}

func TestWithNoBidASlowSwapWaitsForTheRunThatItMayHaveOverwritten(t *testing.T) {
	w := newLockWorld(t, api.Options{Quota: map[string]int{"port": 3}})
	w.rerun().is(t, 0)
	var delayed atomic.Bool
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if writesPort(r) && r.Method == http.MethodPut && !delayed.Swap(true) {
			time.Sleep(3 * time.Second)
		}
		cloud.ServeHTTP(rw, r)
	})
	before := w.cloud.Resources()
	w.kcl("delete", "demo", "--yes", "--timeout", "12s").is(t, 1, "--timeout of 12s")
	if len(w.cloud.Resources()) != len(before) {
		t.Errorf("the delete began: %v", w.cloud.Resources())
	}
}

func TestARunThatCannotTakeTheLockStopsUntilAPortIsFree(t *testing.T) {
	w := newLockWorld(t, api.Options{Quota: map[string]int{"port": 3}})
	neutron := w.session(api.MemberCloud).Network
	spare := sure(ports.Create(t.Context(), neutron, ports.CreateOpts{NetworkID: w.added("network")[0].ID}).Extract())
	before := w.cloud.Resources()
	w.rerun().is(t, 3, "could not take the lock", "Quota exceeded", "Free a port")
	w.kcl("scale", "control-plane", "3", "--yes").is(t, 3, "could not take the lock")
	w.hasOnly(before)

	w.check(ports.Delete(t.Context(), neutron, spare.ID).Err)
	w.rerun().is(t, 0)
	// The lock has the last port now. A run that would shrink the cluster takes it, and gets as far as its own checks.
	w.takeWrites()
	w.kcl("scale", "absent", "0", "--yes").is(t, 2, `no pool "absent"`)
	if !slices.ContainsFunc(w.takeWrites(), func(write string) bool {
		return strings.HasPrefix(write, "PUT") && strings.Contains(write, "for=scale")
	}) {
		t.Error("scale did not take the lock")
	}
}

func TestAProjectThatIsOutOfPortsCanStillDelete(t *testing.T) {
	w := newLockWorld(t, api.Options{Quota: map[string]int{"port": 2}})
	w.kcl("unprotect", "demo", "--yes").is(t, 0, "is not protected")
	w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
	w.hasOnly(w.empty)
}

func TestAClusterThatLostEveryPortGetsItsLockAgain(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	for _, port := range w.added("port") {
		if strings.HasPrefix(port.Name, "demo-") {
			w.check(ports.Delete(t.Context(), w.session(api.MemberCloud).Network, port.ID).Err)
		}
	}
	w.rerun().is(t, 0)
	if !sure(w.clusterLock().Read(t.Context())).Exists() {
		t.Error("the run went on without a lock")
	}
}

func TestAStateThatTheLockShowsToBeStaleIsRefusedButForDelete(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	w.lockAs("theirs")
	w.check(w.clusterLock().Release(t.Context(), "theirs", state.Version{Serial: 7, Digest: "0123456789abcdef"}))
	w.rerun().is(t, 3, "out of date (version 1 of 7)", "kcl recover demo", "--keep-local")
	w.kcl("delete", "demo", "--dry-run").is(t, 0, "found by the owner tags")

	w.kcl("recover", "demo", "--keep-local").is(t, 2, "Pass --yes")
	w.kcl("recover", "demo", "--keep-local", "--yes").is(t, 0)
	w.kcl("recover", "demo", "--keep-local", "--dry-run").is(t, 0, "Nothing to change")
	w.rerun().is(t, 0, "Nothing to change")
}
