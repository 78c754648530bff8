//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"example.com/kcl/internal/sandbox/machine/fabric"
)

// nics holds a server's ports, which may change while it runs.
type nics struct {
	fabric *fabric.Fabric

	mu sync.Mutex
	// slots holds the port ID of eth0, eth1 and so on. A free slot is empty.
	slots []string
	// pid is the server's first process. It is 0 between boots.
	pid     int
	plugged []string
}

// plugInto gives a new boot its NICs.
func (n *nics) plugInto(ctx context.Context, pid int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pid = pid
	return n.plugMissing(ctx)
}

func (n *nics) plugMissing(ctx context.Context) error {
	for i, id := range n.slots {
		// The fabric does not know a port that was deleted under the server.
		if _, known := n.fabric.NIC(id); !known || n.pid == 0 || slices.Contains(n.plugged, id) {
			continue
		}
		if err := n.fabric.Plug(ctx, id, n.pid, fmt.Sprintf("eth%d", i)); err != nil {
			return err
		}
		n.plugged = append(n.plugged, id)
	}
	return nil
}

// unplugAll ends a boot.
func (n *nics) unplugAll() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pid = 0
	return n.unplugAllBut(nil)
}

func (n *nics) unplugAllBut(kept []string) error {
	var errs []error
	n.plugged = slices.DeleteFunc(n.plugged, func(id string) bool {
		if slices.Contains(kept, id) {
			return false
		}
		errs = append(errs, n.fabric.Unplug(id))
		return true
	})
	return errors.Join(errs...)
}

// set leaves the ports that stay in their slots, and puts each new one in the first free slot.
func (n *nics) set(ctx context.Context, portIDs []string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i, id := range n.slots {
		if !slices.Contains(portIDs, id) {
			n.slots[i] = ""
		}
	}
	for _, id := range portIDs {
		switch free := slices.Index(n.slots, ""); {
		case slices.Contains(n.slots, id):
		case free >= 0:
			n.slots[free] = id
		default:
			n.slots = append(n.slots, id)
		}
	}
	return errors.Join(n.unplugAllBut(portIDs), n.plugMissing(ctx))
}
