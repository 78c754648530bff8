package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// checkResumable checks that create can continue an existing cluster with this file, and returns the cluster's resources.
func checkResumable(ctx context.Context, op *operation.Operation, project *session.Project, file *clusterfile.Resolved) (resource.Resources, error) {
	record := op.Store.Cluster()
	byID, err := project.ListOwned(ctx, record.Name, resource.Scope{BootVolumes: record.HasVolumes()})
	if err != nil {
		return nil, err
	}
	servers, err := project.Compute.Statuses(ctx, resource.OwnerOf(record))
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(rollout.RefuseHeldUnits(record.Restore), rollout.RefuseUnfinished(record)); err != nil {
		return nil, err
	}
	for _, n := range inventory.Nodes(op.Store) {
		if _, listed := servers[n.Name]; listed {
			continue
		}
		if err := project.Compute.ConfirmGone(ctx, n.Record().ServerID); err != nil {
			return nil, err
		}
		if n.HoldsData() {
			return nil, inventory.ServerLostError(n)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if id != record.ID {
			op.Plan.Warn(fmt.Sprintf("The project has another cluster named %s (ID %s). This one has the ID %s.", record.Name, id, record.ID))
		}
	}
	return byID[record.ID], progress{project, record, byID[record.ID], servers}.refuseChanges(ctx, file)
}

// progress is how far a create has come. A field may change until something has been built
// from it, so that a create that failed on a wrong value can be resumed with the right one.
type progress struct {
	project   *session.Project
	record    state.Cluster
	resources resource.Resources
	servers   map[string]resource.ServerStatus
}

// refuseChanges refuses a file that changes a field that is in use.
func (p progress) refuseChanges(ctx context.Context, file *clusterfile.Resolved) error {
	found := findings{file: file}
	for _, field := range clusterfile.Changes(p.record.Spec, file.Cluster) {
		rule, fix := spec.RuleFor(field), "Restore the previous value, or change it with `kcl apply`."
		if strings.HasSuffix(field, "volumes") && !p.record.IsCreated() {
			rule.Until = spec.UntilServer
		}
		switch inUse, err := p.passed(ctx, rule.Until, file.Cluster); {
		case err != nil:
			return err
		case !inUse:
			continue
		case rule.Policy == spec.Never:
			fix = "Restore the previous value. Only a new cluster can have a different value."
		case !p.record.IsCreated():
			fix = "Restore the previous value and finish creating the cluster. If it cannot finish with that value, run `kcl delete " + p.record.Name + "` and create the cluster again."
		}
		found.refuse(field, "the cluster was created with another value, and create does not change a cluster", fix)
	}
	return found.err()
}

// passed reports whether the create has passed the point until which a field may change.
func (p progress) passed(ctx context.Context, until spec.FreezePoint, updated *spec.Cluster) (bool, error) {
	has, reached, created := p.resources.Has, p.record.Reached, p.record.IsCreated()
	if until == spec.UntilCredential {
		found, err := p.project.Credentials.Find(ctx, resource.OwnerOf(p.record), p.record.FrozenIdentity(), p.record.Credentials())
		return err == nil && (len(found.Resources) > 0 || p.record.Credential.ID != "" || created), err
	}
	external := p.record.Choices.ExternalNetwork
	flannelConfigured := reached(state.EtcdStarted, state.FlannelPrefixClaimed)
	return map[spec.FreezePoint]bool{
		spec.UntilStart:     true,
		spec.UntilNetwork:   has(resource.KindNetwork, resource.KindRouter, resource.KindPort, resource.KindSecurityGroup),
		spec.UntilAddresses: has(resource.KindSubnet, resource.KindPort),
		// Another name for the same external network is not a change.
		spec.UntilGateway: has(resource.KindRouter, resource.KindFloatingIP) && !slices.Contains([]string{"", external.ID, external.Name}, updated.Network.External),
		// The API server's certificate holds the cluster's address.
		spec.UntilPublicAddress: has(resource.KindFloatingIP) || reached(state.KubeadmStarted),
		spec.UntilServerGroup:   has(resource.KindServerGroup, resource.KindServer),
		spec.UntilServer:        until == spec.UntilServer && p.changesAServer(updated.Nodes()),
		// Allowed address pairs have no owner tag, so kcl could not tell its old pair from a user's.
		spec.UntilPodRoutes:     flannelConfigured || p.record.Spec.Flannel.Backend == spec.BackendHostGW && has(resource.KindPort),
		spec.UntilFlannelConfig: flannelConfigured,
		spec.UntilEtcdData:      reached(state.EtcdStarted),
		spec.UntilOrchestrator:  reached(state.KubeadmStarted, state.DockerStarted, state.SwarmFormed),
		spec.UntilRegistration:  created || reached(state.KubeadmStarted, state.WorkerJoined, state.SwarmFormed),
		spec.UntilVerified:      created,
	}[until], nil
}

// changesAServer reports whether the updated nodes differ from what has been built. A node may change until it has a working server.
func (p progress) changesAServer(updated []spec.Node) bool {
	old := p.record.Spec.Nodes()
	if p.record.Inventory != nil {
		return true
	}
	if len(old) != len(updated) {
		return p.resources.Has(resource.KindPort, resource.KindServerGroup) || p.record.Reached(state.BootVolumeRequested)
	}
	for i, n := range old {
		n = inChosenZone(n, i, p.record.Choices)
		// A server keeps the system volumes that it has booted with.
		sameVolumes := n.SystemLayout() == updated[i].SystemLayout()
		if n.Zones, n.FloatingIP = updated[i].Zones, updated[i].FloatingIP; sameVolumes {
			n.Custom = updated[i].Custom
		}
		if server, exists := p.servers[n.Name]; exists && server.Status != "ERROR" && !reflect.DeepEqual(n, inChosenZone(updated[i], i, p.record.Choices)) {
			return true
		}
	}
	return false
}

// inChosenZone fills in the zone that kcl chose, if any, for a node whose file names none.
func inChosenZone(n spec.Node, number int, choices state.Choices) spec.Node {
	if zones := choices.Pools[n.Pool].Zones; n.Zone == "" && len(zones) > 0 {
		n.Zone = zones[number%len(zones)]
	}
	return n
}
