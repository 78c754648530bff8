package spec

import (
	"cmp"
	"fmt"
	"regexp"
)

// ControlPlanePool is the pool name of control-plane nodes.
const ControlPlanePool = "control-plane"

// Node is one node that the file asks for.
type Node struct {
	// Name is node-N.
	Name string
	// Server is the name of the server, of the host and of the Kubernetes node.
	Server       string
	Pool         string
	ControlPlane bool
	// Zone is empty if Nova chooses the zone.
	Zone string
	// FloatingIP is set for a worker that has a floating IP of its own.
	FloatingIP bool
	Machine
	Custom
}

// BareMetal reports whether the server is a physical one, from Ironic.
func (m Machine) BareMetal() bool { return m.ServerType == ServerBareMetal }

// Nodes lists the nodes, the control plane first.
func (c *Cluster) Nodes() []Node {
	var nodes []Node
	for _, pool := range c.Pools() {
		for i := range pool.Count {
			name := fmt.Sprintf("node-%d", len(nodes))
			n := Node{
				Name: name, Server: c.Name + "-" + name, Pool: pool.Name, ControlPlane: pool.Name == ControlPlanePool,
				FloatingIP: pool.FloatingIPs, Machine: pool.Machine, Custom: pool.Custom,
			}
			if len(pool.Zones) > 0 {
				n.Zone = pool.Zones[i%len(pool.Zones)]
			}
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Pools lists the control plane and then the workers, each with what it inherits. Pools may share a list of files, so the caller must not modify one.
func (c *Cluster) Pools() []Pool {
	pools := append([]Pool{{
		Name: ControlPlanePool, Count: c.ControlPlane.Count, Machine: c.ControlPlane.Machine, Custom: c.ControlPlane.Custom, PoolSettings: c.ControlPlane.PoolSettings,
	}}, c.Workers...)
	inherited := c.Custom.at("")
	for i := range pools {
		pools[i].Machine, pools[i].Custom = pools[i].Machine.over(c.Machine), pools[i].Custom.at(PoolPrefix(i)).over(inherited)
	}
	return pools
}

func (m Machine) over(base Machine) Machine {
	// An architecture describes one image.
	if m.Image == "" || m.Image == base.Image {
		m.Arch = cmp.Or(m.Arch, base.Arch)
	}
	m.Image, m.OS, m.Flavor = cmp.Or(m.Image, base.Image), cmp.Or(m.OS, base.OS), cmp.Or(m.Flavor, base.Flavor)
	m.ServerType = cmp.Or(m.ServerType, base.ServerType)
	if m.Zones == nil {
		m.Zones = base.Zones
	}
	own, inherited := m.BootVolume, base.BootVolume
	m.BootVolume = BootVolume{Size: cmp.Or(own.Size, inherited.Size), Type: cmp.Or(own.Type, inherited.Type), Zone: cmp.Or(own.Zone, inherited.Zone)}
	return m
}

const (
	// MaxNodes is the largest cluster that a file may ask for.
	MaxNodes = 2000
	// MaxNameLength leaves room for "-node-1999" in a 63-character host name.
	MaxNameLength = 48

	// PoolLabel names a Kubernetes node's pool.
	PoolLabel = "kcl/pool"
	// ControlPlaneRole is the label and the taint that kubeadm gives the control plane.
	ControlPlaneRole = "node-role.kubernetes.io/control-plane"
)

// ValidName reports whether text is a valid name for a cluster or a pool.
func ValidName(text string) bool {
	return len(text) <= MaxNameLength && matches(`[a-z]([a-z0-9-]*[a-z0-9])?`, text)
}

func matches(pattern, text string) bool {
	return regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString(text)
}

// subnetOverhead counts the addresses that are not for nodes: network, broadcast, gateway, and up to three DHCP servers.
const subnetOverhead = 6

// NodeLimit returns how many nodes fit in the subnet that kcl creates.
func (n Network) NodeLimit() int { return max(1<<(32-n.Subnet.Bits())-subnetOverhead, 0) }

// NodeLimit returns how many nodes can get a subnet for their pods. flannel never hands out the first subnet.
func (f Flannel) NodeLimit() int { return 1<<(f.SubnetLen-f.Network.Bits()) - 1 }
