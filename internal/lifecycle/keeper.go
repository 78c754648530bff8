package lifecycle

import (
	"context"
	"sync"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/swarm"
)

// keeper is what an engine adds to the operations on a running cluster.
type keeper interface {
	// admin calls the API of one control-plane node.
	admin(f *fleet, via machine) (admin, error)
	// retired takes a node out of the control plane, before its etcd member goes.
	retired(f *fleet, m machine) engine.Check
	// renewed comes after a node has got all new programs but its agent, and reloaded after it has got that too.
	renewed(f *fleet, m machine) engine.Check
	reloaded(f *fleet, m machine) engine.Check
	// settingsAccepted has a node check the settings of the wanted file, before it is drained for them.
	settingsAccepted(f *fleet, m machine, wanted *spec.Cluster) engine.Check
	// published writes the cluster-wide settings, once the whole control plane has the new software.
	published(f *fleet) engine.Check
}

// admin knows nodes by their servers' names.
type admin interface {
	nodes(ctx context.Context) (map[string]nodeState, error)
	Drained(ctx context.Context, name string, force bool) (engine.Verdict, error)
	Uncordoned(ctx context.Context, name string) (engine.Verdict, error)
	NodeRemoved(ctx context.Context, name string) (engine.Verdict, error)
}

func nothingToDo(context.Context) (engine.Verdict, error) { return engine.Done(""), nil }

// withAdmin makes a check of a function that needs a node's API.
func (f *fleet) withAdmin(via machine, check func(context.Context, admin) (engine.Verdict, error)) engine.Check {
	connect := sync.OnceValues(func() (admin, error) { return f.orchestrator().admin(f, via) })
	return func(ctx context.Context) (engine.Verdict, error) {
		api, err := connect()
		if err != nil {
			return engine.Verdict{}, err
		}
		return check(ctx, api)
	}
}

func (kubernetes) admin(f *fleet, via machine) (admin, error) {
	api, err := f.apiOf(via)()
	return kubeAdmin{api}, err
}

func (kubernetes) retired(f *fleet, m machine) engine.Check {
	return f.ifReachable(m, kube.ControlPlaneStopped(f.kubeMachine(m)))
}

func (kubernetes) renewed(f *fleet, m machine) engine.Check {
	return kube.KubeletUpgradePrepared(f.kubeMachine(m), m.file, m.member.Software)
}

func (kubernetes) reloaded(f *fleet, m machine) engine.Check {
	return kube.KubeletRestarted(f.kubeMachine(m), m.member.Software)
}

func (kubernetes) settingsAccepted(f *fleet, m machine, wanted *spec.Cluster) engine.Check {
	present := m.file
	m.file = wanted
	config, err := m.bootstrap()
	if err != nil {
		return func(context.Context) (engine.Verdict, error) { return engine.Verdict{}, err }
	}
	return kube.SettingsAccepted(f.kubeMachine(m), present, wanted, config)
}

func (kubernetes) published(f *fleet) engine.Check {
	return kubeaddons.ConfigPublished(f.kubeMachine(f.machines[0]), f.machines[0].file)
}

func (dockerSwarm) admin(f *fleet, via machine) (admin, error) {
	api, err := f.dockerOf(via)
	return swarmAdmin{api}, err
}

func (f *fleet) dockerOf(m machine) (*swarm.API, error) {
	return swarm.ConnectThrough(f.ssh[m.Name], f.store.Cluster().Keys[dockerCA])
}

func (dockerSwarm) retired(f *fleet, m machine) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		api, err := f.dockerOf(f.machines[0])
		if err != nil {
			return engine.Verdict{}, err
		}
		return api.Demoted(ctx, m.Server)
	}
}

func (dockerSwarm) renewed(*fleet, machine) engine.Check  { return nothingToDo }
func (dockerSwarm) reloaded(*fleet, machine) engine.Check { return nothingToDo }
func (dockerSwarm) published(*fleet) engine.Check         { return nothingToDo }

func (dockerSwarm) settingsAccepted(*fleet, machine, *spec.Cluster) engine.Check { return nothingToDo }

// controlPlaneFiles is nil for a node that runs no static pods of Kubernetes' control plane.
func (f *fleet) controlPlaneFiles(m machine) *kube.ControlPlaneFiles {
	if !m.ControlPlane || m.file.Swarm() {
		return nil
	}
	return new(kube.NewControlPlaneFiles(f.kubeMachine(m), m.file))
}
