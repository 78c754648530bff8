package lifecycle

import (
	"maps"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/snapshot"
)

// borrow makes a fleet that has not connected yet use the connections of another, if that has the same nodes.
// They stay open when it closes.
func (f *fleet) borrow(lender *fleet) {
	if slices.Equal(slices.Sorted(maps.Keys(f.ssh)), slices.Sorted(maps.Keys(lender.ssh))) {
		f.ssh, f.bastion, f.outside, f.gateway, f.borrowed = maps.Clone(lender.ssh), lender.bastion, lender.outside, lender.gateway, true
	}
}

// foresee spares each node most of a plan's commands. The fleet is then of no use for a run.
func (f *fleet) foresee() {
	for _, m := range f.machines {
		f.ssh[m.Name] = f.ssh[m.Name].WithPrefetch(m.questions)
	}
}

// questions need not be complete: what is not among them is asked by itself.
func (m machine) questions() node.Prefetch {
	file := m.store.Cluster().Spec
	// The steps that need these report their errors.
	own, _ := m.bootstrap()
	q := node.Prefetch{Configs: []bootstrap.Config{own}, Units: slices.Concat(m.downloadUnits(), m.orchestrator().services(), []string{netcfg.Unit})}
	if m.ControlPlane {
		keeper, _ := m.flannelKeeper()
		q.Configs, q.Paths, q.Units = append(q.Configs, keeper), []string{etcd.DataMarker}, append(q.Units, etcd.Unit)
	}
	for _, feature := range m.features() {
		q.Paths = append(q.Paths, feature.marker)
	}
	if q.Paths = append(q.Paths, node.RestartMarker); !file.Swarm() {
		if q.Paths = append(q.Paths, kube.CheckedFiles(m.ControlPlane)...); m.ControlPlane {
			q.Configs, q.Units = append(q.Configs, m.snapshotOwner().Timer(file.Backup, snapshot.Destination{})), append(q.Units, kubeadm.RenewTimer)
		}
	}
	if m.handlesCopies() {
		copies, _ := m.copiesConfig()
		q.Configs, q.Paths = append(q.Configs, copies), append(q.Paths, checkpointMarker, snapshot.StoreUserMarker)
	}
	return q
}
