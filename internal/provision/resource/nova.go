package resource

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
)

// Compute reads and controls single servers.
type Compute struct {
	session *cloud.Session
	servers *Cache[servers.Server]
}

// listServers decodes each page once. gophercloud's pager does it several times, and this list is long and often read.
func listServers(ctx context.Context, nova *gophercloud.ServiceClient) (all []servers.Server, err error) {
	ctx = cloud.ForPages(ctx)
	for next := nova.ServiceURL("servers", "detail"); next != "" && err == nil; {
		var page struct {
			Servers []servers.Server
			Links   []gophercloud.Link `json:"servers_links"`
		}
		if _, err := nova.Get(ctx, next, &page, nil); err != nil || len(page.Servers) == 0 { //nolint:bodyclose // gophercloud closes it.
			return all, err
		}
		all = append(all, page.Servers...)
		next, err = gophercloud.ExtractNextURL(page.Links)
	}
	return all, err
}

// ServerStatus is what Nova says of a node's server.
type ServerStatus struct {
	ID     string
	Status string
	// Host is equal for two servers of the project only if they share a hypervisor.
	Host string
	Zone string
	// Stopped is set if `kcl stop` has marked the server, and Busy while Nova has a task for it.
	Stopped, Busy bool
}

// Statuses returns the cluster's servers, by node name. One that is being deleted counts as gone.
func (c Compute) Statuses(ctx context.Context, owner Owner) (map[string]ServerStatus, error) {
	found, err := c.servers.Owned(ctx, owner)
	if err != nil {
		return nil, err
	}
	byNode := map[string]ServerStatus{}
	for _, s := range slices.DeleteFunc(found, IsDeleting) {
		byNode[c.servers.Label(s).Node] = ServerStatus{ID: s.ID, Status: s.Status, Host: s.HostID, Zone: s.AvailabilityZone, Stopped: s.Metadata[stoppedKey] != "", Busy: s.TaskState != ""}
	}
	return byNode, nil
}

// ErrSoftDeleted is the cause of ConfirmGone's error for a server that Nova can still restore.
var ErrSoftDeleted = errors.New("was deleted, and Nova still keeps it with its ports and volumes")

// ConfirmGone checks that a server that a listing omitted is really gone, since Nova silently omits the servers
// of a cell that is down. An empty ID counts as gone.
func (c Compute) ConfirmGone(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	switch found, err := c.Get(ctx, id); {
	case err != nil:
		return fmt.Errorf("server %s is not in Nova's list, and may still exist: %w", id, err)
	case len(found) == 0 || IsDeleting(found[0]):
		return nil
	case IsSoftDeleted(found[0]):
		return failure.Refuse("Restore it with `openstack server restore "+id+"`, or delete it permanently with `openstack server delete --force "+id+"`.",
			"server %s %w", found[0].Name, ErrSoftDeleted)
	default:
		return failure.Refuse("If its "+MetadataKeys+" metadata was changed, restore it. Otherwise try again later.",
			"server %s (%s) exists, but Nova does not list it as this cluster's", found[0].Name, id)
	}
}

// Get asks for one server by ID, and returns none if it does not exist. Nova may truncate a list without a link to the rest.
func (c Compute) Get(ctx context.Context, id string) ([]servers.Server, error) {
	server, err := servers.Get(ctx, c.session.Compute, id).Extract()
	switch {
	case cloud.Status(err) == http.StatusNotFound:
		return nil, nil
	case err != nil:
		return nil, cloud.Explain(err)
	}
	return []servers.Server{*server}, nil
}

// Console returns a server's console log.
func (c Compute) Console(ctx context.Context, serverID string) (string, error) {
	text, err := servers.ShowConsoleOutput(ctx, c.session.Compute, serverID, servers.ShowConsoleOutputOpts{}).Extract()
	if cloud.Status(err) == http.StatusNotImplemented {
		return "", failure.New(failure.Failed, "Nova keeps no console log of this server, as is usual for bare metal").
			WithFix("Only the cloud's operator can see its console.")
	}
	return text, cloud.Explain(err)
}

// ForceDelete deletes a soft-deleted server for good. It does not wait.
func (c Compute) ForceDelete(ctx context.Context, serverID string) error {
	if err := servers.ForceDelete(ctx, c.session.Compute, serverID).Err; cloud.Status(err) != http.StatusNotFound {
		return cloud.Explain(err)
	}
	return nil
}

// Reboot asks Nova to restart a server; a hard reboot cuts its power. It does not wait.
func (c Compute) Reboot(ctx context.Context, serverID string, hard bool) error {
	opts := servers.RebootOpts{Type: servers.SoftReboot}
	if hard {
		opts.Type = servers.HardReboot
	}
	return c.servers.Record(nil, servers.Reboot(ctx, c.session.Compute, serverID, opts).Err)
}

// listServerGroups asks until no new group arrives, since Nova truncates this list without a link to the rest.
func listServerGroups(ctx context.Context, s *cloud.Session) (all []servergroups.ServerGroup, err error) {
	for {
		page, err := ListAll(ctx, servergroups.List(s.Compute, servergroups.ListOpts{Offset: len(all)}), servergroups.ExtractServerGroups)
		page = slices.DeleteFunc(page, func(g servergroups.ServerGroup) bool {
			return slices.ContainsFunc(all, func(seen servergroups.ServerGroup) bool { return seen.ID == g.ID })
		})
		if all = append(all, page...); err != nil || len(page) == 0 {
			return all, err
		}
	}
}

// CanSpread reports whether this login can have soft anti-affinity groups.
func (inv *Inventory) CanSpread(ctx context.Context) (bool, error) {
	_, err := inv.ServerGroups.All(ctx)
	return inv.Session.SpreadsServers() && !inv.serverGroupsWithheld.Load(), err
}
