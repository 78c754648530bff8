package node

import (
	"context"

	"example.com/kcl/internal/failure"
)

// BootID is the same until the node boots again.
func (c *Client) BootID(ctx context.Context) (string, error) {
	return c.word(ctx, "cat", "/proc/sys/kernel/random/boot_id")
}

// Reboot returns before the node goes down.
func (c *Client) Reboot(ctx context.Context) error {
	_, err := c.Sudo(ctx, "systemd-run", "--quiet", "--on-active=1", "--timer-property=AccuracySec=10ms", "systemctl", "reboot")
	if exited(err) {
		// A node that is on its way down already refuses, in one of several ways.
		return failure.New(failure.Transient, "%w", err)
	}
	return err
}
