package lifecycle

import (
	"net/netip"
	"time"
)

// Overview is a Status, with what a dashboard shows beside it.
type Overview struct {
	Status
	Members []MemberStatus `json:"etcdMembers"`
	Leases  []Lease        `json:"flannelLeases"`
	// Certificates has the one that expires first at its start.
	Certificates []Certificate `json:"certificates"`
}

// MemberStatus is one etcd member. Error is empty if it answers and has a leader.
type MemberStatus struct {
	Name    string `json:"name"`
	Leader  bool   `json:"leader"`
	Version string `json:"version,omitempty"`
	Bytes   int64  `json:"bytes,omitempty"`
	Error   string `json:"error,omitempty"`
}

// Lease is the subnet that flannel has given a node's pods.
type Lease struct {
	// Node is empty if no node of the cluster has the lease's address.
	Node    string       `json:"node,omitempty"`
	Address netip.Addr   `json:"address"`
	Subnet  netip.Prefix `json:"subnet"`
}

// Certificate is one of the cluster's certificates.
type Certificate struct {
	Name string `json:"name"`
	// Node is empty for an authority.
	Node    string    `json:"node,omitempty"`
	Expires time.Time `json:"expires"`
}
