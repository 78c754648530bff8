package provision

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
)

const serverTimeout = 15 * time.Minute

func serverShelf(s *cloud.Session) *shelf[servers.Server] {
	return &shelf[servers.Server]{
		kind: KindServer,
		list: func(ctx context.Context) ([]servers.Server, error) {
			return unbroken(func() ([]servers.Server, error) { return listServers(ctx, s.Compute) })
		},
		label: func(v servers.Server) label {
			owner, node := metadataOwner(v.Metadata), v.Metadata[metaNode]
			return label{id: v.ID, name: v.Name, role: owner.Name + "-" + node, node: node, owner: owner, created: v.Created}
		},
		remove: func(ctx context.Context, id string) error { return servers.Delete(ctx, s.Compute, id).Err },
	}
}

// listServers decodes each page once. gophercloud's pager does it several times, and this list is long and often read.
func listServers(ctx context.Context, nova *gophercloud.ServiceClient) (all []servers.Server, err error) {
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

func deleting(s servers.Server) bool { return s.TaskState == "deleting" }

// ServerStatus is what Nova says of a node's server.
type ServerStatus struct {
	ID     string
	Status string
	// Host is the same for two servers of the project only if they share a hypervisor.
	Host string
}

// Servers returns the cluster's servers, by node name. One that is being
// deleted counts as gone.
func (p *Project) Servers(ctx context.Context, owner Owner) (map[string]ServerStatus, error) {
	found, err := p.servers.owned(ctx, owner)
	if err != nil {
		return nil, err
	}
	byNode := map[string]ServerStatus{}
	for _, s := range found {
		if !deleting(s) {
			byNode[p.servers.label(s).node] = ServerStatus{ID: s.ID, Status: s.Status, Host: s.HostID}
		}
	}
	return byNode, nil
}

// ConfirmGone asks after a server that a listing left out, since Nova silently
// omits those of a cell that is down. An empty ID is gone.
func (p *Project) ConfirmGone(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	switch found, err := p.unlisted(ctx, id); {
	case err != nil:
		return fmt.Errorf("server %s is not in Nova's list, and may still exist: %w", id, err)
	case len(found) == 0 || deleting(found[0]):
		return nil
	default:
		return refuse("If its "+metaID+", "+metaCluster+" or "+metaNode+" metadata was changed, put that back. Otherwise try again later.",
			"server %s (%s) exists, but Nova does not list it as this cluster's", found[0].Name, id)
	}
}

// unlisted returns the server, if it exists: Nova may cut a list short, and give no link to the rest.
func (p *Project) unlisted(ctx context.Context, id string) ([]servers.Server, error) {
	server, err := servers.Get(ctx, p.session.Compute, id).Extract()
	switch {
	case cloud.Status(err) == http.StatusNotFound:
		return nil, nil
	case err != nil:
		return nil, cloud.Explain(err)
	}
	return []servers.Server{*server}, nil
}

// Console returns a server's console log.
func (p *Project) Console(ctx context.Context, serverID string) (string, error) {
	text, err := servers.ShowConsoleOutput(ctx, p.session.Compute, serverID, servers.ShowConsoleOutputOpts{}).Extract()
	if cloud.Status(err) == http.StatusNotImplemented {
		return "", failure.New(failure.Failed, "Nova keeps no console log of this server, as is usual for bare metal").
			WithFix("Its screen is for the cloud's operator to see.")
	}
	return text, cloud.Explain(err)
}
