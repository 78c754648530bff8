package resource

import (
	"context"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
)

// stoppedKey is the metadata that marks a control-plane server as stopped on purpose. It is in the cloud and not in the state,
// because a colleague cannot fetch the latest state from a control plane that is off.
const stoppedKey = "kcl-stopped"

// IsShelved reports whether a server's status is one of the two that shelving gives it.
func IsShelved(status string) bool { return status == "SHELVED" || status == "SHELVED_OFFLOADED" }

// IsOff reports whether a server with that status is shut off or shelved.
func IsOff(status string) bool { return status == "SHUTOFF" || IsShelved(status) }

// IsStopped reports whether a cluster was stopped on purpose: every control-plane server that can be marked is.
// It is no longer so once one of them has been started, so that a start that fails leaves a cluster that can be repaired.
func IsStopped(all map[string]ServerStatus, controlPlane []string) (stopped bool) {
	for _, name := range controlPlane {
		if server := all[name]; server.Status == "ACTIVE" || IsOff(server.Status) {
			if stopped = server.Stopped; !stopped {
				return false
			}
		}
	}
	return stopped
}

// MarkStopped sets or removes the mark. Nova changes the metadata only of a server that is active or shut off.
func (c Compute) MarkStopped(ctx context.Context, serverID string, stopped bool) error {
	if stopped {
		return c.servers.Record(nil, servers.UpdateMetadata(ctx, c.session.Compute, serverID, servers.MetadataOpts{stoppedKey: "true"}).Err)
	}
	return c.servers.Record(nil, servers.DeleteMetadatum(ctx, c.session.Compute, serverID, stoppedKey).Err)
}

// Stop asks Nova to shut a server down, or to shelve it. It does not wait.
func (c Compute) Stop(ctx context.Context, serverID string, shelve bool) error {
	if shelve {
		return c.servers.Record(nil, servers.Shelve(ctx, c.session.Compute, serverID).Err)
	}
	return c.servers.Record(nil, servers.Stop(ctx, c.session.Compute, serverID).Err)
}

// Start asks Nova to power on a server with that status, which is shut off or shelved. It does not wait.
func (c Compute) Start(ctx context.Context, serverID, status string) error {
	if IsShelved(status) {
		return c.servers.Record(nil, servers.Unshelve(ctx, c.session.Compute, serverID, servers.UnshelveOpts{}).Err)
	}
	return c.servers.Record(nil, servers.Start(ctx, c.session.Compute, serverID).Err)
}

// Poll is Statuses for a caller that waits for a change.
func (c Compute) Poll(ctx context.Context, owner Owner) (map[string]ServerStatus, error) {
	c.servers.Expire(PollAge)
	return c.Statuses(ctx, owner)
}
