package access

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/node"
)

// Shell is a user's own session on a node.
type Shell = node.Shell

// ConnectNode opens the connection to a node.
func ConnectNode(ctx context.Context, c *existing.Cluster, nodeName string) error {
	_, err := c.Clients.Connect(ctx, nodeName)
	return err
}

// AttachSSH runs a shell or a command on a node, and returns its exit status.
func AttachSSH(ctx context.Context, c *existing.Cluster, nodeName string, shell Shell) (int, error) {
	client, err := c.Clients.Connect(ctx, nodeName)
	if err != nil {
		return 0, err
	}
	return client.Attach(ctx, shell)
}

func otherEndpointsNote(c *existing.Cluster, how string, way func(nodeName string, address netip.Addr) string) string {
	var ways []string
	for name, address := range c.Clients.Nodes[0].OtherEndpoints() {
		ways = append(ways, way(name, address))
	}
	if slices.Sort(ways); ways == nil {
		return ""
	}
	return fmt.Sprintf("While %s is down, %s %s.", c.Clients.Nodes[0].Name, how, strings.Join(ways, " or "))
}
