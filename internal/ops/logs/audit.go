package logs

import (
	"context"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/node"
)

// audited narrows all nodes to the control plane, and refuses a named node that has no audit log.
func audited(targets []inventory.Node, named bool) ([]inventory.Node, error) {
	if targets[0].Cluster.Swarm() {
		return nil, failure.New(failure.Refused, "cluster %s is a swarm, and only Kubernetes has an audit log", targets[0].Cluster.Name).
			WithFix("For Docker's own log, pass `-u docker` in place of --audit.")
	}
	if !named {
		targets = inventory.Where(targets, func(n inventory.Node) bool { return n.ControlPlane })
	}
	for _, n := range targets {
		if !n.ControlPlane {
			return nil, failure.New(failure.BadInput, "%s is a worker, and only control-plane nodes have an audit log", n.Name).
				WithFix("Name %s, or pass --all for the whole control plane.", n.ControlPlaneNodes[0].Name)
		}
		if _, err := kubeadm.AuditLogPath(n.Cluster); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func (r *reader) audit(ctx context.Context, n inventory.Node, client *node.Client) error {
	file, err := kubeadm.AuditLogPath(n.Cluster)
	if err != nil {
		return err
	}
	if has, err := client.Files.Has(ctx, file); err != nil {
		return err
	} else if !has {
		return failure.New(failure.Failed, "%s has no %s, which its API server creates when it starts", n.Name, file).WithFix("See `kcl status`.")
	}
	read := func(ctx context.Context, query *node.Query, each func(node.Entry) error) error {
		return client.Journal.Audit(ctx, file, query, each)
	}
	if r.req.Query.Follow {
		return r.follow(ctx, n, client, read)
	}
	return read(ctx, new(r.req.Query), r.emit)
}
