package state

import (
	"maps"
	"net/netip"
)

// NodeResources identifies the cloud resources that a node has besides its server. They outlive the server.
type NodeResources struct {
	// Ports holds the node's ports by NIC number. NIC 0 carries the cluster's own traffic.
	Ports        map[int]Port `json:"ports,omitempty"`
	VolumeID     string       `json:"volumeID,omitempty"`
	FloatingIPID string       `json:"floatingIPID,omitempty"`
}

// Port holds what is needed to find a port, or to create it again so that the node notices no difference.
type Port struct {
	ID      string     `json:"id"`
	Address netip.Addr `json:"address,omitzero"`
	// MAC is what the node's network configuration matches the NIC by. It is empty for bare metal, which brings its own.
	MAC string `json:"mac,omitempty"`
}

// NodeRecords returns the record of every node that has one, by name. Their maps must not be written to.
func (s *Store) NodeRecords() map[string]Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.nodes)
}
