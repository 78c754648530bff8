package netcfg

import (
	"fmt"

	"example.com/kcl/internal/spec"
)

// VXLANPort is the UDP port that carries pods' traffic between nodes.
const VXLANPort = 8472

// Advice says what to check when pods on different nodes do not reach each other.
func Advice(f spec.Flannel) string {
	way := fmt.Sprintf("UDP %d is open between the nodes", VXLANPort)
	if f.Backend == spec.BackendHostGW {
		way = fmt.Sprintf("the nodes are on one layer 2 segment, that their ports' address pairs and security groups allow %s", f.Network)
	}
	return "Check that " + way + ", and the network's MTU. See `kcl logs --all -u flanneld`."
}
