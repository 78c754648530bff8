package preflight

import (
	"context"
	"reflect"
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// usage tells which fields of a cluster's file something has been built from.
// The others may change, so that a create that failed on a wrong value can go on.
type usage struct {
	site      *session.Project
	record    state.Cluster
	resources resource.Resources
	servers   map[string]resource.ServerStatus
}

// allows refuses a file that changes a field that is in use.
func (u usage) allows(ctx context.Context, file *clusterfile.Resolved) error {
	var problems clusterfile.Problems
	for _, field := range clusterfile.Changes(u.record.Spec, file.Cluster) {
		used, err := u.reached(ctx, spec.RuleFor(field).Until, file.Cluster)
		if err != nil {
			return err
		}
		if used {
			problems = append(problems, u.unchangeable(file, field))
		}
	}
	if len(problems) > 0 {
		return failure.New(failure.Refused, "%w", problems)
	}
	return nil
}

func (u usage) unchangeable(file *clusterfile.Resolved, field string) clusterfile.Problem {
	fix := "Put the value back, or change it with `kcl apply`."
	switch {
	case spec.RuleFor(field).Policy == spec.Never:
		fix = "Put the value back. Only a new cluster can have another."
	case !u.record.IsCreated():
		fix = "Put the value back and finish the create. If it cannot finish with that value, run `kcl delete " + u.record.Name + "` and create the cluster again."
	}
	return file.Problem(field, "the cluster was made with another value, and create does not change a cluster", fix)
}

// NoteChangedSettings has an unfinished create replace the cluster's own copy of the settings, in this run and in any that resumes it.
func NoteChangedSettings(store *state.Store, saved *spec.Cluster) error {
	record := store.Cluster()
	uploaded := func(c *spec.Cluster) string {
		return spec.Digest([]any{c.Kubeadm, c.Kubelet, c.KubeProxy, c.API, c.Components.CoreDNS, c.Security})
	}
	if record.IsCreated() || !record.Reached(state.KubeadmConfigUploaded) || uploaded(saved) == uploaded(record.Spec) {
		return nil
	}
	return store.Reach(state.SettingsChanged)
}

// reached reports whether the create has passed a milestone.
func (u usage) reached(ctx context.Context, milestone spec.Milestone, updated *spec.Cluster) (bool, error) {
	if milestone == spec.UntilCredential {
		return u.hasCredential(ctx)
	}
	has, reached, verified := u.resources.Has, u.record.Reached, u.record.IsCreated()
	external := u.record.Choices.ExternalNetwork
	flannelConfigured := reached(state.EtcdStarted, state.FlannelPrefixClaimed)
	return map[spec.Milestone]bool{
		spec.UntilStart:     true,
		spec.UntilNetwork:   has(resource.KindNetwork, resource.KindRouter, resource.KindPort, resource.KindSecurityGroup),
		spec.UntilSubnet:    has(resource.KindSubnet),
		spec.UntilAddresses: has(resource.KindSubnet, resource.KindPort),
		// Another name for the same external network is no change.
		spec.UntilGateway: has(resource.KindRouter, resource.KindFloatingIP) && !slices.Contains([]string{"", external.ID, external.Name}, updated.Network.External),
		// The API server's certificate holds the cluster's address.
		spec.UntilPublicAddress: has(resource.KindFloatingIP) || reached(state.KubeadmStarted),
		spec.UntilServerGroup:   has(resource.KindServerGroup, resource.KindServer),
		spec.UntilServer:        milestone == spec.UntilServer && u.usesNodes(updated.Nodes()),
		// Allowed address pairs have no owner tag, so kcl could not tell its old one from a user's.
		spec.UntilPodRoutes:     flannelConfigured || u.record.Spec.Flannel.Backend == spec.BackendHostGW && has(resource.KindPort),
		spec.UntilFlannelConfig: flannelConfigured,
		spec.UntilEtcdData:      reached(state.EtcdStarted),
		spec.UntilOrchestrator:  reached(state.KubeadmStarted, state.DockerStarted, state.SwarmFormed),
		spec.UntilRegistration:  verified || reached(state.KubeadmStarted, state.WorkerJoined, state.SwarmFormed),
		spec.UntilVerified:      verified,
	}[milestone], nil
}

func (u usage) hasCredential(ctx context.Context) (bool, error) {
	found, err := u.site.Credentials.Find(ctx, resource.OwnerOf(u.record), u.record.FrozenIdentity(), u.record.Credentials())
	if err != nil {
		return false, err
	}
	return len(found.Resources) > 0 || u.record.Credential.ID != "" || u.record.IsCreated(), nil
}

// usesNodes lets a node change its machine until it has a server that works.
func (u usage) usesNodes(updated []spec.Node) bool {
	old := u.record.Spec.Nodes()
	if u.record.Roster != nil {
		return true
	}
	if len(old) != len(updated) {
		return u.resources.Has(resource.KindPort, resource.KindServerGroup) || u.record.Reached(state.BootVolumeRequested)
	}
	for i, n := range old {
		n = inChosenZone(n, i, u.record.Choices)
		n.Custom, n.Zones = updated[i].Custom, updated[i].Zones
		if server, exists := u.servers[n.Name]; !reflect.DeepEqual(n, inChosenZone(updated[i], i, u.record.Choices)) && exists && server.Status != "ERROR" {
			return true
		}
	}
	return false
}

// inChosenZone gives a node that the file puts in no zone the one that kcl chose, if any.
func inChosenZone(n spec.Node, number int, choices state.Choices) spec.Node {
	if zones := choices.Pools[n.Pool].Zones; n.Zone == "" && len(zones) > 0 {
		n.Zone = zones[number%len(zones)]
	}
	return n
}
