package node

import (
	"context"
	"fmt"
	"time"

	"example.com/kcl/internal/engine"
)

// Up returns those of the units that run.
func (c *Client) Up(ctx context.Context, names ...string) (up []string, err error) {
	units, err := c.units(ctx, names...)
	for _, u := range units {
		if u.up() {
			up = append(up, u.name())
		}
	}
	return up, err
}

// Restart restarts units, also those that have failed or are stopped. It does not wait for them.
func (c *Client) Restart(ctx context.Context, names ...string) error {
	// reset-failed refuses a unit that systemd has not loaded, which needs no reset.
	_, err := c.script(ctx, fmt.Sprintf("systemctl daemon-reload\nsystemctl reset-failed %[1]s 2>/dev/null\nsystemctl restart --no-block %[1]s\n", Quote(names...)))
	return err
}

// StayUp is Running for units that have just been restarted. One that cannot read its
// configuration is active for a moment too, so they must be seen running for a while.
func (c *Client) StayUp(names ...string) engine.Check {
	const steady = 3 * time.Second
	running := c.Running(names...)
	var since time.Time
	return func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := running(ctx)
		switch {
		case err != nil || !verdict.IsDone():
			since = time.Time{}
			return verdict, err
		case since.IsZero():
			since = time.Now()
		}
		if time.Since(since) < steady {
			return engine.Wait("%s to stay up", summary(names)), nil
		}
		return verdict, nil
	}
}
