package lifecycle

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func TestKeepalivedHasTheOtherControlPlaneNodesAsPeersWhateverTheirNumbers(t *testing.T) {
	for _, numbers := range [][]int{{0, 1, 2}, {0, 3, 4}, {1, 2, 5}, {5, 6, 7}, {0, 3, 4, 8, 9}} {
		m := secondOfThree(t, spec.EndpointKeepalived)
		m.controlPlane = nil
		addresses := map[string]string{}
		for _, number := range numbers {
			name, address := fmt.Sprint("node-", number), fmt.Sprint("10.0.0.", 100+number)
			m.controlPlane, addresses[name] = append(m.controlPlane, spec.Node{Name: name, ControlPlane: true}), address
			if err := m.store.UpdateNode(name, func(n *state.Node) { n.Address = netip.MustParseAddr(address) }); err != nil {
				t.Fatal(err)
			}
		}
		for _, n := range m.controlPlane {
			self, others := m.sibling(n), maps.Clone(addresses)
			delete(others, n.Name)
			peers := strings.Fields(regexp.MustCompile(`KCL_PEERS="(.*)"`).FindStringSubmatch(listing(self.keepalived(), bootstrap.Config{}))[1])
			if slices.Sort(peers); !slices.Equal(peers, slices.Sorted(maps.Values(others))) {
				t.Errorf("of the nodes %v, %s has the peers %v", numbers, n.Name, peers)
			}
			if first := self.nearestFirst()[0].Name; first != n.Name {
				t.Errorf("of the nodes %v, %s asks the API server of %s first", numbers, n.Name, first)
			}
		}
	}
}
