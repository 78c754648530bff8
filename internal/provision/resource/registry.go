package resource

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/snapshots"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
)

// Service is an OpenStack service.
type Service string

// The services that hold a cluster's resources.
const (
	Keystone Service = "Keystone"
	Nova     Service = "Nova"
	Neutron  Service = "Neutron"
	Cinder   Service = "Cinder"
	Octavia  Service = "Octavia"
	Barbican Service = "Barbican"
)

// The Neutron extensions that a cloud may lack.
const (
	ExtensionRouter        = "router"
	ExtensionSecurityGroup = "security-group"
	ExtensionPortSecurity  = "port-security"
	ExtensionStateful      = "stateful-security-group"
	ExtensionDescription   = "standard-attr-description"
	ExtensionTags          = "standard-attr-tag"
)

// The stages of a cluster's deletion that Kind.DeleteAfter can name, besides other kinds.
const (
	CredentialsDeleted    = "credentials deleted"
	AddonBalancersDeleted = "add-on load balancers deleted"
	NetworkUnused         = "network unused"
	RouterDetached        = "router detached"
)

// Kind describes a kind of resource.
type Kind struct {
	Name    string
	Service Service
	// Extension is the Neutron extension, if any, without which the cloud has no such resources.
	Extension string
	// DeleteAfter names the kinds and the stages that a cluster's deletion must finish before it deletes this kind.
	// For a node's own volume or port, package teardown narrows that to the node's server.
	DeleteAfter []string
	// Quotas are the limits that the kind counts against. The first one counts the resources themselves.
	Quotas []QuotaKeys
	// Count is the number of resources that a complete cluster has. It is nil if the need is calculated node by node.
	Count func(Layout) int
}

// Info gives a Kind to the users of an AnyCache.
func (k Kind) Info() Kind { return k }

// AnyCache is a Cache, whatever the type of its items.
type AnyCache interface {
	Info() Kind
	Labels(context.Context, Selector) ([]Label, error)
	Delete(ctx context.Context, id string) error
	Deleted(Selector) engine.Check
	Expire(time.Duration)
	relabel()
	tagsRestored(extensions *Cache[string]) engine.Check
}

// register adds a kind to the inventory. Its cache then recognizes resources by the IDs in the state,
// and is empty on a cloud that lacks the kind's service or extension.
func register[T any](inv *Inventory, c *Cache[T]) *Cache[T] {
	list, byTag := c.List, c.Label
	c.Label = func(item T) Label { return inv.Tracker.recognize(c.Name, byTag(item)) }
	c.List = func(ctx context.Context) ([]T, error) {
		inv.Tracker.reload()
		if c.Service == Cinder && inv.Session.Volume == nil || c.Service == Octavia && inv.Session.LoadBalancer == nil {
			return nil, nil
		}
		items, err := list(ctx)
		if c.Extension == "" || cloud.Status(err) != http.StatusNotFound {
			return items, err
		}
		// A 404 alone does not prove that the extension is missing, since a proxy may send one.
		if aliases, askErr := inv.Extensions.All(ctx); askErr != nil || !slices.Contains(aliases, c.Extension) {
			return nil, askErr
		}
		return nil, err
	}
	inv.registry = append(inv.registry, c)
	return c
}

func extensionCache(s *cloud.Session) *Cache[string] {
	return &Cache[string]{
		Kind: Kind{Name: "extension of Neutron"},
		List: func(ctx context.Context) (aliases []string, err error) {
			all, err := ListAll(ctx, extensions.List(s.Network), extensions.ExtractExtensions)
			for _, extension := range all {
				aliases = append(aliases, extension.Alias)
			}
			return aliases, err
		},
		Label: func(alias string) Label { return Label{ID: alias} },
	}
}

func snapshotCache(s *cloud.Session) *Cache[snapshots.Snapshot] {
	return &Cache[snapshots.Snapshot]{
		Kind: Kind{Name: KindSnapshot, Service: Cinder},
		List: func(ctx context.Context) ([]snapshots.Snapshot, error) {
			if s.Volume == nil {
				return nil, nil
			}
			return ListAll(ctx, snapshots.ListDetail(s.Volume, nil), snapshots.ExtractSnapshots)
		},
		Label:  func(s snapshots.Snapshot) Label { return Label{ID: s.ID, Name: s.Name, Created: s.CreatedAt} },
		Remove: func(ctx context.Context, id string) error { return snapshots.Delete(ctx, s.Volume, id).Err },
	}
}

// OwnerTagsRestored returns a check that puts the owner tag back on each tracked resource that has lost it.
func (inv *Inventory) OwnerTagsRestored() engine.Check {
	var checks []engine.Check
	for _, c := range slices.Backward(inv.registry) {
		checks = append(checks, c.tagsRestored(inv.Extensions))
	}
	return engine.Sequence(checks...)
}
