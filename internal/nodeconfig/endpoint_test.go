package nodeconfig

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
	"example.com/kcl/internal/testkit/fixture"
)

func TestKeepalivedHasTheOtherControlPlaneNodesAsPeersWhateverTheirNumbers(t *testing.T) {
	for _, numbers := range [][]int{{0, 1, 2}, {0, 3, 4}, {1, 2, 5}, {5, 6, 7}, {0, 3, 4, 8, 9}} {
		m := fixture.SecondOfThree(t, spec.EndpointKeepalived)
		m.ControlPlaneNodes = nil
		addresses := map[string]string{}
		for _, number := range numbers {
			name, address := fmt.Sprint("node-", number), fmt.Sprint("10.0.0.", 100+number)
			m.ControlPlaneNodes, addresses[name] = append(m.ControlPlaneNodes, spec.Node{Name: name, ControlPlane: true}), address
			if err := m.State.UpdateNode(name, func(n *state.Node) { n.Address = netip.MustParseAddr(address) }); err != nil {
				t.Fatal(err)
			}
		}
		for _, n := range m.ControlPlaneNodes {
			self, others := m.sibling(n), maps.Clone(addresses)
			delete(others, n.Name)
			peers := strings.Fields(regexp.MustCompile(`KCL_PEERS="(.*)"`).FindStringSubmatch(fixture.Listing(keepalivedFiles(self), bootstrap.Config{}))[1])
			if slices.Sort(peers); !slices.Equal(peers, slices.Sorted(maps.Values(others))) {
				t.Errorf("of the nodes %v, %s has the peers %v", numbers, n.Name, peers)
			}
			if first := self.NearestFirst()[0].Name; first != n.Name {
				t.Errorf("of the nodes %v, %s asks the API server of %s first", numbers, n.Name, first)
			}
		}
	}
}
