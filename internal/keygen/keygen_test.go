package keygen_test

import (
	"maps"
	"testing"
	"time"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestRepeatedServerRequestKeepsItsKeyAndANewServerDoesNot(t *testing.T) {
	m := fixture.GoldenMachines(t, "plain")[1]
	store := fixture.Store(m)
	first := fixture.Must(keygen.FirstBoot(store, m)).OneTimeKey
	if fixture.Must(keygen.FirstBoot(store, m)).OneTimeKey != first {
		t.Error("a repeated request has another key, though the first may have made a server")
	}
	if err := store.UpdateNode(m.Name, func(n *state.Node) { n.ServerID = "gone" }); err != nil {
		t.Fatal(err)
	}
	if fixture.Must(keygen.FirstBoot(store, m)).OneTimeKey == first {
		t.Error("a new server has the key of the one that it replaces")
	}
}

func TestANodesCertificatesExpireWithTheirCA(t *testing.T) {
	n := fixture.CustomMachines(distro.Debian, "engine: swarm")[0]
	store := fixture.Store(n)
	for _, wanted := range nodeconfig.Certificates(n) {
		if wanted.Name == state.FlannelCert || wanted.Name == state.DockerServerCert {
			forAYear := fixture.Must(store.Cluster().Keys[wanted.CA].Issue(wanted.Request))
			fixture.Must(0, store.UpdateNode(n.Name, func(record *state.Node) { record.Keys[wanted.Name] = forAYear }))
		}
	}
	issued := func() map[string]pki.Pair {
		fixture.Must(0, keygen.IssueCertificates(store, n))
		return n.Record().Keys
	}
	before, first := n.Record().Keys, issued()

	end, _ := store.Cluster().Keys[state.EtcdCA].Expires()
	for _, name := range []string{state.FlannelCert, state.EtcdRootCert} {
		if expires, _ := first[name].Expires(); !expires.Equal(end) || time.Until(expires) < 9*365*24*time.Hour {
			t.Errorf("%s expires at %s, and its CA at %s", name, expires, end)
		}
	}
	if !maps.Equal(issued(), first) {
		t.Error("a certificate was issued twice")
	}
	if first[state.DockerServerCert] != before[state.DockerServerCert] {
		t.Error("Docker's certificate was replaced, which restarts containers")
	}
}

func TestTheKeysOfANewServerTakeOneSave(t *testing.T) {
	n := fixture.GoldenMachines(t, "plain")[0]
	store := state.Home(t.TempDir()).Draft(fixture.Store(n).Cluster())
	for name, record := range fixture.Store(n).NodeRecords() {
		if err := store.UpdateNode(name, func(r *state.Node) { r.Address = record.Address }); err != nil {
			t.Fatal(err)
		}
	}
	if err := store.Persist(); err != nil {
		t.Fatal(err)
	}
	saves := 0
	store.AfterSave(func() { saves++ })
	n.State = store
	fixture.Must(keygen.FirstBoot(store, n))
	fixture.Must(keygen.FirstBoot(store, n))
	if record := n.Record(); saves != 1 || record.OneTimeKey.Private == "" || len(record.Keys) != len(nodeconfig.Certificates(n)) {
		t.Errorf("%d saves left %d certificates", saves, len(record.Keys))
	}
}
