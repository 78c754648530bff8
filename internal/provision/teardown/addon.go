package teardown

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/snapshots"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/keymanager/v1/secrets"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/provision/resource"
)

const (
	// The descriptions that the cloud controller and the ingress controller give a floating IP, and that the CSI driver gives a volume.
	addressWording = `^Floating IP for Kubernetes (external service \S+|ingress \S+ in namespace \S+) from cluster \S+$`
	csiDescription = "Created by OpenStack Cinder CSI driver"

	holdsData = "it holds data"
)

// Kept is a resource that refers to a cluster, and that the cluster's deletion leaves in place.
type Kept struct {
	resource.Resource
	ClusterID string `json:"clusterID"`
	Why       string `json:"why"`
	// OnRequest is true if the resource would be deleted with Options.DeleteData.
	OnRequest bool `json:"onRequest,omitempty"`
}

// AddonResources is what a cluster's add-ons created or used. The add-ons do not write owner tags: they put the
// cluster's UniqueName in names and descriptions of their own format.
type AddonResources struct {
	Removes resource.Resources
	Keeps   []Kept
}

// Options says how far a deletion goes.
type Options struct {
	resource.Scope
	DeleteData bool
	// Promised is what the plan said would be kept. It is kept, whatever changes afterwards.
	Promised []Kept
}

// ListAddonResources returns the add-on resources of every cluster with that name, by cluster ID.
func ListAddonResources(ctx context.Context, inv *resource.Inventory, name string, opts Options) (map[string]AddonResources, error) {
	users, err := namedClusters(ctx, inv, opts.Scope)
	if err != nil {
		return nil, err
	}
	for _, kept := range opts.Promised {
		users = append(users, resource.Owner{Name: name, ID: kept.ClusterID})
	}
	found := map[string]AddonResources{}
	for _, owner := range users {
		if _, seen := found[owner.ID]; seen || owner.Name != name {
			continue
		}
		s := &classifier{inv: inv, owner: owner, Options: opts}
		if err := s.classifyAll(ctx); err != nil {
			return nil, err
		}
		found[owner.ID] = s.AddonResources
	}
	return found, nil
}

// classifier divides one cluster's add-on resources into those to delete and those to keep. Each method for one kind returns those to delete.
type classifier struct {
	inv   *resource.Inventory
	owner resource.Owner
	Options
	AddonResources
}

// classifyAll expects filled caches, and so makes no request.
func (s *classifier) classifyAll(ctx context.Context) error {
	balancers, balancersErr := s.balancers(ctx)
	_, addressesErr := s.floatingIPs(ctx, balancers)
	_, groupsErr := s.groups(ctx, balancers)
	_, _, dataErr := s.data(ctx)
	_, secretsErr := s.secrets(ctx)
	return cmp.Or(balancersErr, addressesErr, groupsErr, dataErr, secretsErr, s.keepUntagged(ctx))
}

// classify records a resource as kept if there is a reason to keep it, and reports whether it is to be deleted.
func (s *classifier) classify(r resource.Resource, why string) bool {
	if i := slices.IndexFunc(s.Promised, func(k Kept) bool { return k.ID == r.ID }); i >= 0 {
		why = cmp.Or(s.Promised[i].Why, why)
	}
	if why != "" {
		s.Keeps = append(s.Keeps, Kept{Resource: r, ClusterID: s.owner.ID, Why: why, OnRequest: why == holdsData})
		return false
	}
	s.Removes = append(s.Removes, r)
	return true
}

// namedClusters lists, with repeats, the clusters that any resource in the scope refers to. It fills the cache of every kind in the scope.
func namedClusters(ctx context.Context, inv *resource.Inventory, scope resource.Scope) (owners []resource.Owner, err error) {
	add := func(owner resource.Owner) { owners = append(owners, owner) }
	balancers, err := inv.BalancersIn(ctx, scope)
	for _, b := range balancers {
		for _, text := range append([]string{b.Name}, b.Tags...) {
			add(resource.BalancerUser(text))
		}
	}
	if err == nil {
		err = inv.FloatingIPs.Each(ctx, func(ip floatingips.FloatingIP, _ resource.Label) { add(resource.NamedInDescription(ip.Description)) })
	}
	if err == nil {
		err = inv.SecurityGroups.Each(ctx, func(g groups.SecGroup, _ resource.Label) { add(resource.GroupUser(g)) })
	}
	if err == nil && scope.Secrets {
		err = inv.Secrets.Each(ctx, func(s secrets.Secret, _ resource.Label) { add(resource.BalancerUser(s.Name)) })
	}
	if err == nil && scope.Data {
		err = inv.Volumes.Each(ctx, func(v volumes.Volume, l resource.Label) { add(dataUser(v, l)) })
	}
	if err == nil && scope.Data {
		err = inv.Snapshots.Each(ctx, func(s snapshots.Snapshot, _ resource.Label) { add(resource.DataUser(s.Metadata)) })
	}
	if err != nil {
		return nil, err
	}
	tagged, err := resource.ListTagged(ctx, inv.Caches(scope)...)
	for _, r := range tagged {
		add(r.Owner)
	}
	return owners, err
}

func (s *classifier) balancers(ctx context.Context) (toDelete []loadbalancers.LoadBalancer, err error) {
	all, err := s.inv.BalancersIn(ctx, s.Scope)
	ours := func(text string) bool { return resource.BalancerUser(text) == s.owner }
	for _, b := range all {
		if s.inv.LoadBalancers.Label(b).Owner == s.owner || !s.owner.UsesBalancer(b) {
			continue
		}
		why := ""
		if !ours(b.Name) {
			why = "the cluster used it, and did not create it"
		} else if i := slices.IndexFunc(b.Tags, func(tag string) bool { return strings.HasPrefix(tag, resource.ServicePrefix) && !ours(tag) }); i >= 0 {
			why = "another cluster's Service shares it: " + b.Tags[i]
		}
		if s.classify(resource.Resource{Kind: resource.KindLoadBalancer, ID: b.ID, Name: b.Name}, why) {
			toDelete = append(toDelete, b)
		}
	}
	return toDelete, err
}

// secrets finds the TLS keys of the cluster's Ingresses.
func (s *classifier) secrets(ctx context.Context) (toDelete []resource.Label, err error) {
	if !s.Secrets {
		return nil, nil
	}
	named, err := s.inv.Secrets.Labels(ctx, func(l resource.Label) bool { return resource.BalancerUser(l.Name) == s.owner })
	for _, l := range named {
		if s.classify(resource.Resource{Kind: resource.KindSecret, ID: l.ID, Name: l.Name}, "") {
			toDelete = append(toDelete, l)
		}
	}
	return toDelete, err
}

func (s *classifier) floatingIPs(ctx context.Context, balancers []loadbalancers.LoadBalancer) (toDelete []floatingips.FloatingIP, err error) {
	named, err := s.inv.FloatingIPs.Find(ctx, func(ip floatingips.FloatingIP) bool {
		return resource.NamedInDescription(ip.Description) == s.owner && s.inv.FloatingIPs.Label(ip).Owner != s.owner
	})
	for _, ip := range named {
		if s.classify(resource.Resource{Kind: resource.KindFloatingIP, ID: ip.ID, Name: ip.FloatingIP}, whyKeepAddress(ip, balancers)) {
			toDelete = append(toDelete, ip)
		}
	}
	return toDelete, err
}

// addressSettles is the time within which Neutron itself updates a floating IP that was created on a port.
const addressSettles = 10 * time.Second

// whyKeepAddress does not trust the description alone: the ingress controller overwrites the description of a
// user's floating IP, and a Service's floating IP may have been kept and reused.
func whyKeepAddress(ip floatingips.FloatingIP, balancers []loadbalancers.LoadBalancer) string {
	i := slices.IndexFunc(balancers, func(b loadbalancers.LoadBalancer) bool { return ip.PortID != "" && b.VipPortID == ip.PortID })
	switch {
	case !regexp.MustCompile(addressWording).MatchString(ip.Description):
		return "the cluster's controllers did not create it"
	case i < 0:
		return "it is on no load balancer that is deleted with the cluster"
	case ip.CreatedAt.IsZero() || balancers[i].CreatedAt.IsZero():
		return "the cloud does not say whether it is older than its load balancer"
	case ip.CreatedAt.Before(balancers[i].CreatedAt):
		return "it is older than its load balancer, so someone else supplied it"
	case strings.Contains(ip.Description, "Kubernetes ingress ") && ip.UpdatedAt.Sub(ip.CreatedAt) > addressSettles:
		return "it was changed after it was created, so someone else may have supplied it"
	}
	return ""
}

func (s *classifier) groups(ctx context.Context, balancers []loadbalancers.LoadBalancer) (toDelete []groups.SecGroup, err error) {
	named, err := s.inv.SecurityGroups.Find(ctx, func(g groups.SecGroup) bool { return resource.GroupUser(g) == s.owner })
	for _, g := range named {
		foreign, err := s.inv.Ports.Find(ctx, func(p ports.Port) bool {
			return slices.Contains(p.SecurityGroups, g.ID) && s.inv.Ports.Label(p).Owner != s.owner &&
				!slices.ContainsFunc(balancers, func(b loadbalancers.LoadBalancer) bool { return b.VipPortID == p.ID })
		})
		if err != nil {
			return nil, err
		}
		why := ""
		if len(foreign) > 0 {
			why = "port " + foreign[0].ID + " uses it, and is not the cluster's"
		}
		if s.classify(resource.Resource{Kind: resource.KindSecurityGroup, ID: g.ID, Name: g.Name}, why) {
			toDelete = append(toDelete, g)
		}
	}
	return toDelete, err
}

// data keeps the snapshots of a volume that someone else uses, and a volume whose snapshot is kept.
func (s *classifier) data(ctx context.Context) (disks []volumes.Volume, shots []snapshots.Snapshot, err error) {
	if !s.Data {
		return nil, nil, nil
	}
	var (
		named   []volumes.Volume
		all     []snapshots.Snapshot
		foreign []servers.Server
	)
	if err := resource.Concurrently(ctx, resource.Into(&named, s.namedVolumes), resource.Into(&all, s.inv.Snapshots.All), resource.Into(&foreign, s.foreignServers)); err != nil {
		return nil, nil, err
	}
	claimed, pinned := map[string]string{}, map[string]string{}
	for _, v := range named {
		claimed[v.ID] = whyForeign(v, foreign)
	}
	for _, shot := range all {
		why := s.dataReason()
		if claimed[shot.VolumeID] != "" {
			why = "its volume is kept"
		}
		ours := resource.DataUser(shot.Metadata) == s.owner
		if ours && s.classify(resource.Resource{Kind: resource.KindSnapshot, ID: shot.ID, Name: shot.Name}, why) {
			shots = append(shots, shot)
		} else if !ours || s.DeleteData {
			pinned[shot.VolumeID] = "its snapshot " + shot.ID + " does not belong to the cluster"
		}
	}
	for _, v := range named {
		if s.classify(resource.Resource{Kind: resource.KindDataVolume, ID: v.ID, Name: v.Name}, cmp.Or(claimed[v.ID], pinned[v.ID], s.dataReason())) {
			disks = append(disks, v)
		}
	}
	return disks, shots, nil
}

func (s *classifier) dataReason() string {
	if s.DeleteData {
		return ""
	}
	return holdsData
}

func (s *classifier) namedVolumes(ctx context.Context) ([]volumes.Volume, error) {
	return s.inv.Volumes.Find(ctx, func(v volumes.Volume) bool { return dataUser(v, s.inv.Volumes.Label(v)) == s.owner })
}

// dataUser returns the cluster whose users keep data on a volume, be it a PersistentVolume or a node's data volume.
func dataUser(v volumes.Volume, l resource.Label) resource.Owner {
	if l.HoldsUserData() {
		return l.Owner
	}
	return resource.DataUser(v.Metadata)
}

func (s *classifier) foreignServers(ctx context.Context) ([]servers.Server, error) {
	return s.inv.Servers.Find(ctx, func(server servers.Server) bool { return s.inv.Servers.Label(server).Owner != s.owner })
}

// whyForeign says why a volume is not provably the cluster's. A clone inherits the metadata but not the
// description, and a volume that is restored from a backup inherits both.
func whyForeign(v volumes.Volume, foreign []servers.Server) string {
	for _, server := range foreign {
		// Only Nova reports a volume that is reserved for a shelved server.
		if slices.ContainsFunc(server.AttachedVolumes, func(a servers.AttachedVolume) bool { return a.ID == v.ID }) ||
			slices.ContainsFunc(v.Attachments, func(a volumes.Attachment) bool { return a.ServerID == server.ID }) {
			return "it is attached to server " + cmp.Or(server.Name, server.ID) + ", which is not the cluster's"
		}
	}
	switch {
	case slices.ContainsFunc(v.Attachments, func(a volumes.Attachment) bool { return a.ServerID == "" }):
		return "it is attached to a host outside Nova"
	case v.Status == "awaiting-transfer":
		return "it is being transferred to another project"
	case v.Metadata["src_backup_id"] != "":
		return "it was restored from a backup, perhaps not by the cluster"
	case (v.SourceVolID != "" || v.SnapshotID != "") && v.Description != csiDescription:
		return "it is a copy that the cluster did not create"
	}
	return ""
}
