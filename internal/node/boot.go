package node

import (
	"context"
	"net/netip"
	"strings"
)

// BootID is the same until the node boots again.
func (c *Client) BootID(ctx context.Context) (string, error) {
	return c.word(ctx, "cat", "/proc/sys/kernel/random/boot_id")
}

// Reboot returns before the node goes down.
func (c *Client) Reboot(ctx context.Context) error {
	_, err := c.Sudo(ctx, "systemd-run", "--quiet", "--on-active=1", "--timer-property=AccuracySec=10ms", "systemctl", "reboot")
	return err
}

// Caller is the address from which the gateway's host sees this connection come.
func (g Gateway) Caller(ctx context.Context) (netip.Addr, error) {
	host, err := g.open(ctx)
	if err != nil {
		return netip.Addr{}, err
	}
	address, err := host.word(ctx, "sh", "-c", `echo "${SSH_CONNECTION%% *}"`)
	if err != nil {
		return netip.Addr{}, err
	}
	return netip.ParseAddr(address)
}

func (c *Client) word(ctx context.Context, args ...string) (string, error) {
	out, err := c.Run(ctx, args...)
	return strings.TrimSpace(out), err
}
