// Package provision holds the steps that make and remove OpenStack resources.
//
// Every resource carries an owner tag with its cluster's name and ID, put there by the request that creates
// it, and the state records the resource's own ID. Either identifies it. Nothing is adopted or deleted for its name alone.
package provision

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
)

// The phases whose steps are here.
const (
	PhaseTrust   engine.Phase = "trust"
	PhaseNetwork engine.Phase = "network"
	PhaseServers engine.Phase = "servers"
)

// The keys of a server's or a volume's metadata.
const (
	metaCluster = "kcl-cluster"
	metaID      = "kcl-id"
	metaNode    = "kcl-node"
	// metaType is on bare metal alone, so that a deletion with no state knows to be patient.
	metaType = "kcl-server-type"
)

// Owner is the cluster that a resource belongs to.
type Owner struct {
	Name string
	ID   string
}

// NewID returns a random cluster ID.
func NewID() string {
	var id [8]byte
	rand.Read(id[:])
	return fmt.Sprintf("%x", id)
}

// mark is the description of everything that the cluster owns. Clusters that
// exist depend on its wording.
func (o Owner) mark() string { return "kcl cluster " + o.Name + " id " + o.ID }

// ownerOf reads a mark. It returns the zero Owner for any other description.
func ownerOf(description string) Owner {
	words := strings.Fields(description)
	if len(words) != 5 {
		return Owner{}
	}
	if owner := (Owner{Name: words[2], ID: words[4]}); owner.mark() == description {
		return owner
	}
	return Owner{}
}

// tagPrefix starts the Neutron or Octavia tag that stands in for an edited description. Clusters that exist depend on its wording.
const tagPrefix = "kcl-owner="

// tag is the owner tag as a Neutron or Octavia tag. Only a node's own floating IP names its node.
func (o Owner) tag(node string) string {
	return strings.TrimSuffix(tagPrefix+o.Name+":"+o.ID+":"+node, ":")
}

// neutronLabel reads the owner tag of a Neutron or Octavia resource from its tags, or else from its description.
func neutronLabel(id, name, description string, tags []string, created time.Time) label {
	l := label{id: id, name: name, role: name, created: created}
	if at := slices.IndexFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, tagPrefix) }); at >= 0 {
		if parts := append(strings.Split(strings.TrimPrefix(tags[at], tagPrefix), ":"), "", ""); parts[0] != "" && parts[1] != "" {
			l.owner, l.node = Owner{Name: parts[0], ID: parts[1]}, parts[2]
			return l
		}
	}
	l.owner = ownerOf(description)
	return l
}

func (o Owner) apiName() string { return o.Name + "-api" }

func (o Owner) groupName(role string) string { return o.Name + "-" + role }

func (o Owner) metadata(node string) map[string]string {
	return map[string]string{metaCluster: o.Name, metaID: o.ID, metaNode: node}
}

func metadataOwner(metadata map[string]string) Owner {
	return Owner{Name: metadata[metaCluster], ID: metadata[metaID]}
}

// UniqueName is for Keystone, where names must not repeat, and for the cluster's
// add-ons, which put it in what they make. It holds no underscore.
func (o Owner) UniqueName() string { return "kcl-" + o.Name + "-" + o.ID }

// ownerNamed reads a UniqueName. It returns the zero Owner for any other text.
func ownerNamed(unique string) Owner {
	parts := regexp.MustCompile(`^kcl-([a-z0-9-]+)-([0-9a-f]{16})$`).FindStringSubmatch(unique)
	if parts == nil {
		return Owner{}
	}
	return Owner{Name: parts[1], ID: parts[2]}
}
