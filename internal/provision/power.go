package provision

import (
	"context"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
)

// Start asks Nova to power on a server that is shut off. It does not wait.
func (p *Project) Start(ctx context.Context, serverID string) error {
	return p.servers.record(nil, servers.Start(ctx, p.session.Compute, serverID).Err)
}

// Reboot asks Nova to restart a server; a hard reboot cuts its power. It does not wait.
func (p *Project) Reboot(ctx context.Context, serverID string, hard bool) error {
	opts := servers.RebootOpts{Type: servers.SoftReboot}
	if hard {
		opts.Type = servers.HardReboot
	}
	return p.servers.record(nil, servers.Reboot(ctx, p.session.Compute, serverID, opts).Err)
}
