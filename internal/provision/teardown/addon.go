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

// Kept is something that names a cluster, and that delete leaves.
type Kept struct {
	resource.Resource
	ClusterID string `json:"clusterID"`
	Why       string `json:"why"`
	// OnRequest is true if asking for the cluster's data to be deleted would remove it.
	OnRequest bool `json:"onRequest,omitempty"`
}

// AddonResources is what a cluster's add-ons made or used. They know nothing of kcl's
// marks, and put the cluster's UniqueName in wordings of their own.
type AddonResources struct {
	Removes resource.Resources
	Keeps   []Kept
}

// Options says how far a deletion goes.
type Options struct {
	resource.Scope
	DeleteData bool
	// Promised is what the plan said would be kept. It is, whatever changes afterwards.
	Promised []Kept
}

// ListAddonResources returns those of every cluster of that name, by cluster ID.
func ListAddonResources(ctx context.Context, inv *resource.Inventory, name string, opts Options) (map[string]AddonResources, error) {
	users, err := networkUsers(ctx, inv, opts.Scope)
	if err != nil {
		return nil, err
	}
	writers, err := dataUsers(ctx, inv, opts.Scope)
	if err != nil {
		return nil, err
	}
	owned, err := resource.ListTagged(ctx, inv.Caches(opts.Scope)...)
	if err != nil {
		return nil, err
	}
	for _, r := range owned {
		users = append(users, r.Owner)
	}
	for _, kept := range opts.Promised {
		users = append(users, resource.Owner{Name: name, ID: kept.ClusterID})
	}
	found := map[string]AddonResources{}
	for _, owner := range slices.Concat(users, writers) {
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

// classifier divides one cluster's holdings into what goes and what stays. Each of
// its methods that sorts a kind returns what goes of it.
type classifier struct {
	inv   *resource.Inventory
	owner resource.Owner
	Options
	AddonResources
}

func (s *classifier) classifyAll(ctx context.Context) error {
	balancers, err := s.balancers(ctx)
	if err != nil {
		return err
	}
	if _, err := s.floatingIPs(ctx, balancers); err != nil {
		return err
	}
	if _, err := s.groups(ctx, balancers); err != nil {
		return err
	}
	if _, _, err := s.data(ctx); err != nil {
		return err
	}
	return s.keepUntagged(ctx)
}

// classify files a resource, given the reason to keep it if there is one.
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

// networkUsers lists the clusters that are named in Octavia and Neutron, with repeats.
func networkUsers(ctx context.Context, inv *resource.Inventory, scope resource.Scope) (owners []resource.Owner, err error) {
	balancers, err := inv.BalancersIn(ctx, scope)
	if err != nil {
		return nil, err
	}
	for _, b := range balancers {
		for _, text := range append([]string{b.Name}, b.Tags...) {
			owners = append(owners, resource.BalancerUser(text))
		}
	}
	addresses, err := inv.FloatingIPs.All(ctx)
	if err != nil {
		return nil, err
	}
	for _, ip := range addresses {
		owners = append(owners, resource.NamedInDescription(ip.Description))
	}
	all, err := inv.SecurityGroups.All(ctx)
	for _, g := range all {
		owners = append(owners, resource.GroupUser(g))
	}
	return owners, err
}

func (s *classifier) balancers(ctx context.Context) (going []loadbalancers.LoadBalancer, err error) {
	all, err := s.inv.BalancersIn(ctx, s.Scope)
	ours := func(text string) bool { return resource.BalancerUser(text) == s.owner }
	for _, b := range all {
		if s.inv.LoadBalancers.Label(b).Owner == s.owner || !s.owner.UsesBalancer(b) {
			continue
		}
		why := ""
		if !ours(b.Name) {
			why = "the cluster used it, and did not make it"
		} else if i := slices.IndexFunc(b.Tags, func(tag string) bool { return strings.HasPrefix(tag, resource.ServicePrefix) && !ours(tag) }); i >= 0 {
			why = "another cluster's Service shares it: " + b.Tags[i]
		}
		if s.classify(resource.Resource{Kind: resource.KindLoadBalancer, ID: b.ID, Name: b.Name}, why) {
			going = append(going, b)
		}
	}
	return going, err
}

func (s *classifier) floatingIPs(ctx context.Context, balancers []loadbalancers.LoadBalancer) (going []floatingips.FloatingIP, err error) {
	named, err := s.inv.FloatingIPs.Find(ctx, func(ip floatingips.FloatingIP) bool {
		return resource.NamedInDescription(ip.Description) == s.owner && s.inv.FloatingIPs.Label(ip).Owner != s.owner
	})
	for _, ip := range named {
		if s.classify(resource.Resource{Kind: resource.KindFloatingIP, ID: ip.ID, Name: ip.FloatingIP}, whyKeepAddress(ip, balancers)) {
			going = append(going, ip)
		}
	}
	return going, err
}

// addressSettles is the time in which Neutron itself updates an address that was made on a port.
const addressSettles = 10 * time.Second

// whyKeepAddress does not go by the description alone: the ingress controller writes
// its own over that of a user's address, and a Service's may have been kept and reused.
func whyKeepAddress(ip floatingips.FloatingIP, balancers []loadbalancers.LoadBalancer) string {
	i := slices.IndexFunc(balancers, func(b loadbalancers.LoadBalancer) bool { return ip.PortID != "" && b.VipPortID == ip.PortID })
	switch {
	case !regexp.MustCompile(addressWording).MatchString(ip.Description):
		return "the cluster's controllers did not make it"
	case i < 0:
		return "it is on no load balancer that goes with the cluster"
	case ip.CreatedAt.IsZero() || balancers[i].CreatedAt.IsZero():
		return "the cloud does not say whether it is older than its load balancer"
	case ip.CreatedAt.Before(balancers[i].CreatedAt):
		return "it is older than its load balancer, so someone brought it"
	case strings.Contains(ip.Description, "Kubernetes ingress ") && ip.UpdatedAt.Sub(ip.CreatedAt) > addressSettles:
		return "it was changed after it was owned, so someone may have brought it"
	}
	return ""
}

func (s *classifier) groups(ctx context.Context, balancers []loadbalancers.LoadBalancer) (going []groups.SecGroup, err error) {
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
			going = append(going, g)
		}
	}
	return going, err
}

// dataUsers lists the clusters that are named in Cinder, with repeats.
func dataUsers(ctx context.Context, inv *resource.Inventory, scope resource.Scope) (owners []resource.Owner, err error) {
	if !scope.Data {
		return nil, nil
	}
	disks, err := inv.Volumes.All(ctx)
	if err != nil {
		return nil, err
	}
	for _, v := range disks {
		owners = append(owners, resource.DataUser(v.Metadata))
	}
	shots, err := inv.Snapshots.All(ctx)
	for _, shot := range shots {
		owners = append(owners, resource.DataUser(shot.Metadata))
	}
	return owners, err
}

// data keeps the snapshots of a volume that someone else uses, and a volume whose snapshot stays.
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
			pinned[shot.VolumeID] = "its snapshot " + shot.ID + " is not the cluster's to remove"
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
	return s.inv.Volumes.Find(ctx, func(v volumes.Volume) bool { return resource.DataUser(v.Metadata) == s.owner })
}

func (s *classifier) foreignServers(ctx context.Context) ([]servers.Server, error) {
	return s.inv.Servers.Find(ctx, func(server servers.Server) bool { return s.inv.Servers.Label(server).Owner != s.owner })
}

// whyForeign knows that a clone inherits metadata but no description, and that
// a volume restored from a backup inherits both.
func whyForeign(v volumes.Volume, foreign []servers.Server) string {
	for _, server := range foreign {
		// Only Nova tells of a volume that is reserved for a shelved server.
		if slices.ContainsFunc(server.AttachedVolumes, func(a servers.AttachedVolume) bool { return a.ID == v.ID }) ||
			slices.ContainsFunc(v.Attachments, func(a volumes.Attachment) bool { return a.ServerID == server.ID }) {
			return "it is attached to server " + cmp.Or(server.Name, server.ID) + ", which is not the cluster's"
		}
	}
	switch {
	case slices.ContainsFunc(v.Attachments, func(a volumes.Attachment) bool { return a.ServerID == "" }):
		return "it is attached to a host outside Nova"
	case v.Status == "awaiting-transfer":
		return "it is being given to another project"
	case v.Metadata["src_backup_id"] != "":
		return "it was restored from a backup, perhaps not by the cluster"
	case (v.SourceVolID != "" || v.SnapshotID != "") && v.Description != csiDescription:
		return "it is a copy that the cluster did not make"
	}
	return ""
}
