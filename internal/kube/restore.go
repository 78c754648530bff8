package kube

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
)

// KubeletUnit runs the kubelet.
const KubeletUnit = kubeletUnit

// Serve adds the steps that bring up an API server on each machine of the control plane, and returns the last of each.
func (b Builder) Serve() (serving []*engine.Step) {
	for _, m := range b.Machines {
		if m.ControlPlane {
			serving = append(serving, b.controlPlane(m))
		}
	}
	return serving
}

// NoNodes checks that there is no Node that unwanted is true of.
func (a *API) NoNodes(ctx context.Context, unwanted func(name string) bool) (engine.Verdict, error) {
	nodes, err := a.Nodes(ctx)
	var names []string
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		if unwanted(name) {
			names = append(names, name)
		}
	}
	if err != nil || len(names) == 0 {
		return engine.Done(""), err
	}
	return engine.Change("remove the Nodes of servers that are gone: "+strings.Join(names, ", "), func(ctx context.Context) error {
		for _, name := range names {
			if err := raced(a.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
				return err
			}
		}
		return nil
	}), nil
}

// Registered checks, after a restore, that a machine has a Node, and that this is of its present server.
func (b Builder) Registered(m Machine) engine.Check {
	restarted := false
	return b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) {
		found, err := api.node(ctx, m.Server)
		switch {
		case err != nil:
			return engine.Verdict{}, err
		case found != nil && found.Spec.ProviderID == m.Host().ProviderID():
			return engine.Done(""), nil
		case found != nil:
			return engine.Change("remove the Node of the server that this one replaces", func(ctx context.Context) error {
				return raced(api.CoreV1().Nodes().Delete(ctx, found.Name, *metav1.NewPreconditionDeleteOptions(string(found.UID))))
			}), nil
		case restarted:
			return engine.Wait("the node to register"), nil
		}
		return engine.Change("restart the kubelet, which registers only as it starts", func(ctx context.Context) error {
			_, err := m.SSH.Sudo(ctx, "systemctl", "restart", "--no-block", kubeletUnit)
			restarted = err == nil
			return err
		}), nil
	})
}
