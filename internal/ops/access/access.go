// Package access gives a user's own tools access to a cluster: a kubeconfig for kubectl, or an environment for docker.
package access

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"example.com/kcl/internal/existing"
)

// failoverNote says how to reach the API while the first node is down. It is empty if the cluster has a single address.
// The note consists of the instruction, and the value that it takes for each of the other nodes.
func failoverNote(c *existing.Cluster, instruction string, valueFor func(nodeName string, address netip.Addr) string) string {
	first := c.Clients.Nodes[0]
	var values []string
	for name, address := range first.OtherEndpoints() {
		values = append(values, valueFor(name, address))
	}
	if slices.Sort(values); values == nil {
		return ""
	}
	return fmt.Sprintf("While %s is down, %s %s.", first.Name, instruction, strings.Join(values, " or "))
}
