package lifecycle

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
)

// Shell is a user's own session on a node.
type Shell = node.Shell

func (c *Cluster) unfinished(what string) error {
	return failure.New(failure.Failed, "cluster %s has no %s yet", c.store.Cluster().Name, what).WithFix("Finish it: run its `kcl create` again.")
}

// reach returns a node's SSH client, if the node has come far enough to have one.
func (c *Cluster) reach(m machine) (*node.Client, error) {
	if !c.canBeReached() || len(c.store.Node(m.Name).AcceptedHostKeys()) == 0 {
		return nil, c.unfinished("server for " + m.Name)
	}
	return c.ssh[m.Name], nil
}

func (c *Cluster) canBeReached() bool {
	return c.store.Address().IsValid() || c.machines[0].exposed() && c.machines[0].address().IsValid()
}

// openGateway connects to any control-plane node.
func (c *Cluster) openGateway(ctx context.Context) error {
	if _, err := c.reach(c.machines[0]); err != nil {
		return err
	}
	return c.gateway.Connect(ctx)
}

// Connect opens the connection to a node.
func (c *Cluster) Connect(ctx context.Context, nodeName string) error {
	_, err := c.connect(ctx, nodeName)
	return err
}

func (c *Cluster) connect(ctx context.Context, nodeName string) (*node.Client, error) {
	m, err := findMachine(c.machines, nodeName)
	if err != nil {
		return nil, err
	}
	client, err := c.reach(m)
	if err != nil {
		return nil, err
	}
	return client, client.Connect(ctx)
}

// SSH runs a shell or a command on a node, and returns its exit status.
func (c *Cluster) SSH(ctx context.Context, nodeName string, shell Shell) (int, error) {
	client, err := c.connect(ctx, nodeName)
	if err != nil {
		return 0, err
	}
	return client.Attach(ctx, shell)
}

func (c *Cluster) otherEndpointsNote(how string, way func(nodeName string, address netip.Addr) string) string {
	var ways []string
	for name, address := range c.machines[0].otherEndpoints() {
		ways = append(ways, way(name, address))
	}
	if slices.Sort(ways); ways == nil {
		return ""
	}
	return fmt.Sprintf("While %s is down, %s %s.", c.machines[0].Name, how, strings.Join(ways, " or "))
}
