package lifecycle

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// usage tells which fields of a cluster's file something has been built from.
// The others may change, so that a create that failed on a wrong value can go on.
type usage struct {
	site      *site
	record    state.Cluster
	resources provision.Resources
	servers   map[string]provision.ServerStatus
}

// allows refuses a file that changes a field that is in use.
func (u usage) allows(ctx context.Context, file *spec.Resolved) error {
	bare := func(spec.Custom) spec.Custom { return spec.Custom{} }
	changes, err := spec.Changes(u.record.Spec.WithCustom(bare), file.WithCustom(bare))
	if err != nil {
		return err
	}
	var problems spec.Problems
	for _, field := range u.usedCustom(file) {
		problems = append(problems, u.unchangeable(file, field))
	}
	for _, field := range changes {
		used, err := u.uses(ctx, field, file.Cluster)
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

func (u usage) unchangeable(file *spec.Resolved, field string) spec.Problem {
	fix := "Put the value back, or change it with `kcl apply`."
	switch {
	case fixedFor(field) != "":
		fix = "Put the value back. Only a new cluster can have another."
	case u.record.Verified == "":
		fix = "Put the value back and finish the create. If it cannot finish with that value, run `kcl delete " + u.record.Name + "` and create the cluster again."
	}
	return file.Problem(field, "the cluster was made with another value, and create does not change a cluster", fix)
}

// settingsChanged is in a cluster's Used set if its create was resumed with other settings than kubeadm had uploaded.
const settingsChanged = "settings-changed"

// noteChangedSettings has an unfinished create replace the cluster's own copy of the settings, in this run and in any that resumes it.
func noteChangedSettings(store *state.Store, saved *spec.Cluster) error {
	record := store.Cluster()
	uploaded := func(c *spec.Cluster) string {
		return spec.Digest([]any{c.Kubeadm, c.Kubelet, c.KubeProxy, c.API, c.Components.CoreDNS, c.Security})
	}
	if record.Verified != "" || !record.Used["kubeadm-config"] || uploaded(saved) == uploaded(record.Spec) {
		return nil
	}
	return store.Update(func(c *state.Cluster) { c.Used[settingsChanged] = true })
}

// usedCustom lists the changed fields of the user's bootstrap that are in use.
// Files, units and commands can be mended until the cluster has passed verify.
func (u usage) usedCustom(file *spec.Resolved) (fields []string) {
	finished := u.record.Verified != ""
	registered := finished || u.record.Used["kubeadm"] || u.record.Used["join"] || u.record.Used["swarm"]
	for _, field := range spec.CustomChanges(u.record.Spec, file.Cluster) {
		if finished || registered && (strings.HasSuffix(field, "labels") || strings.HasSuffix(field, "taints")) {
			fields = append(fields, field)
		}
	}
	return fields
}

func (u usage) uses(ctx context.Context, field string, updated *spec.Cluster) (bool, error) {
	under := isUnder(field)
	switch {
	case under("cloud", "access.bastion", "deletionProtection"):
		return false, nil
	case under("addons", "components.cloudProvider", "api.endpoint", "loadBalancer"):
		// Preflight judges these when it chooses.
		return false, nil
	case under("engine"):
		// The state's authorities are made for it.
		return true, nil
	case under("identity"):
		return u.hasCredential(ctx)
	case under("network.subnet"):
		return u.resources.Has(provision.KindSubnet, provision.KindPort), nil
	case under("network.dns"):
		return u.resources.Has(provision.KindSubnet), nil
	case under("network.existing", "network.additional"):
		return u.resources.Has(provision.KindNetwork, provision.KindRouter, provision.KindPort, provision.KindSecurityGroup), nil
	case under("network.floatingIP"):
		// The API's certificate holds the cluster's address.
		return u.resources.Has(provision.KindFloatingIP) || u.record.Used["kubeadm"], nil
	case under("network.external"):
		chosen := u.record.Choices.ExternalNetwork
		named := slices.Contains([]string{"", chosen.ID, chosen.Name}, updated.Network.External)
		return !named && u.resources.Has(provision.KindRouter, provision.KindFloatingIP), nil
	case under("antiAffinity"):
		return u.resources.Has(provision.KindServerGroup, provision.KindServer), nil
	case under("image", "os", "flavor", "serverType", "zones", "bootVolume", "controlPlane", "workers"):
		return u.usesNodes(updated.Nodes()), nil
	case under("flannel"):
		return u.usesFlannel(field), nil
	case under("components.etcd.version"):
		return u.record.Used["etcd-data"], nil
	case under("version", "network.services"):
		return u.record.Used["kubeadm"] || u.record.Used["docker"] || u.record.Used["swarm"], nil
	}
	// The rest is kept in step with the file, for as long as it may be what holds a create up.
	return u.record.Verified != "", nil
}

func (u usage) hasCredential(ctx context.Context) (bool, error) {
	found, err := u.site.FindCredentials(ctx, ownerOf(u.record), frozenIdentity(u.record), u.record.Credentials(), u.site.login)
	if err != nil {
		return false, err
	}
	return len(found.Resources) > 0 || u.record.Credential.ID != "" || u.record.Verified != "", nil
}

func frozenIdentity(record state.Cluster) spec.Identity {
	identity := record.Spec.Identity
	identity.Mode = record.Choices.IdentityMode
	return identity
}

// usesNodes lets a node change its machine until it has a server that works.
func (u usage) usesNodes(updated []spec.Node) bool {
	old := u.record.Spec.Nodes()
	if u.record.Roster != nil {
		return true
	}
	if len(old) != len(updated) {
		return u.resources.Has(provision.KindPort, provision.KindServerGroup) || u.record.Used["volume"]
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

// isUnder tells whether a field is one of some others, or inside one.
func isUnder(field string) func(parents ...string) bool {
	return func(parents ...string) bool {
		return slices.ContainsFunc(parents, func(parent string) bool { return strings.HasPrefix(field+".", parent+".") })
	}
}
