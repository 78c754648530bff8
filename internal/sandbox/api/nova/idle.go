package nova

import (
	"context"
	"sync"

	"example.com/kcl/internal/sandbox/compute"
)

// idleDriver serves a cloud without machines: it remembers which servers are on, and boots nothing.
type idleDriver struct{ running sync.Map }

func (*idleDriver) Connect(context.Context, compute.Topology) error { return nil }

func (d *idleDriver) Start(_ context.Context, server compute.Server) error {
	d.running.Store(server.ID, true)
	return nil
}

func (*idleDriver) SetPorts(context.Context, string, []string) error { return nil }

func (d *idleDriver) Stop(_ context.Context, id string) error {
	d.running.Delete(id)
	return nil
}

func (d *idleDriver) Destroy(ctx context.Context, id string) error { return d.Stop(ctx, id) }

func (d *idleDriver) Running(id string) bool {
	_, ok := d.running.Load(id)
	return ok
}

func (*idleDriver) Console(string) ([]byte, error) { return nil, nil }
