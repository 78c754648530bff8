//go:build linux && openstack

package openstack

import (
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/clusterlock"
	cloudresource "example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

func TestLockHasOneHolderAndGoesWithTheCluster(t *testing.T) {
	t.Parallel()
	p := newProject(t, smallPages())
	creator, second, before := p.desk(t, member, nil), p.desk(t, colleague, nil), p.inventory(t)
	creator.kcl(t, append(creator.createArgs(t, "demo", oneNode+"\nidentity: {mode: none}\n"), "--until", "network")...).is(t, 0)
	stores, err := state.Home(creator.dir + "/state").List("demo")
	check(t, err)
	lock := clusterlock.New(second.project(t), cloudresource.Owner{Name: "demo", ID: stores[0].Cluster().ID})

	// The first race is to make the lock, and the others are to swap it.
	for round := range 10 {
		holders := raceFor(t, lock, round)
		if len(holders) != 1 {
			t.Fatalf("round %d left %v holding the lock", round, holders)
		}
		if round == 0 {
			creator.kcl(t, "delete", "demo", "--yes").is(t, 3, "racer (kcl test) is changing cluster demo")
			creator.kcl(t, "unlock", "--yes").is(t, 0, "release the lock held by")
			continue
		}
		check(t, lock.Release(t.Context(), holders[0], state.Version{}))
	}
	creator.kcl(t, "delete", "demo", "--yes").is(t, 0, "demo-lock", "is deleted")
	p.holdsExactly(t, before)
}

// raceFor returns the runs that took the lock.
func raceFor(t *testing.T, lock clusterlock.Lock, round int) (holders []string) {
	var (
		all sync.WaitGroup
		mu  sync.Mutex
	)
	for i := range 4 {
		claim := clusterlock.Claim{Run: fmt.Sprint(round, "-", i), Holder: "racer", Operation: "test"}
		all.Go(func() {
			if _, err := lock.Take(t.Context(), claim); err != nil {
				if !failure.Is(err, failure.Refused) {
					t.Error(err)
				}
				return
			}
			mu.Lock()
			defer mu.Unlock()
			holders = append(holders, claim.Run)
		})
	}
	all.Wait()
	return holders
}

func (d desk) project(t testing.TB) *cloudresource.Inventory {
	config, err := cloud.LoadConfig(func(name string) string {
		return map[string]string{"OS_CLIENT_CONFIG_FILE": d.dir + "/clouds.yaml"}[name]
	})
	check(t, err)
	entry, err := config.Entry(d.account, "")
	check(t, err)
	session, err := entry.Connect(t.Context(), slog.New(slog.DiscardHandler))
	check(t, err)
	return cloudresource.NewInventory(session)
}
