package lifecycle

import (
	"context"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/state"
)

// followNewNIC restarts the services that were bound to a node's former NIC. flanneld creates its VXLAN device
// again by itself, but with a MAC address that it tells the other nodes only when it starts.
func (f *fleet) followNewNIC(m machine) engine.Check {
	return func(context.Context) (engine.Verdict, error) {
		if !f.store.Node(m.Name).NewNIC {
			return engine.Done(""), nil
		}
		units := []string{netcfg.Unit}
		if m.runsKeepalived() {
			units = append(units, install.KeepalivedUnit)
		}
		return engine.Change("restart "+strings.Join(units, " and ")+" for the port that was attached again", func(ctx context.Context) error {
			// The connection may have come in by the address that keepalived gives up, so the command must not wait.
			if _, err := f.ssh[m.Name].Sudo(ctx, append([]string{"systemctl", "try-restart", "--no-block"}, units...)...); err != nil {
				return err
			}
			return f.store.UpdateNode(m.Name, func(n *state.Node) { n.NewNIC = false })
		}), nil
	}
}
