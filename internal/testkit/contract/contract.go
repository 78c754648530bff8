// Package contract holds the behaviour of OpenStack that kcl relies on. Its cases run on the sandbox, from this package's test, and on
// the real services, from test/openstack. Where the two differ, the sandbox is wrong.
//
// A case cannot tell which cloud it talks to. What needs an option or the clock
// of the sandbox is tested in internal/sandbox/api. Only tests import this package.
package contract

import (
	"testing"

	"github.com/gophercloud/gophercloud/v2"
)

// What every cloud under test has. It also has the zones nova and annex, the
// external network public, and the image debian-12.
const (
	// PageSize is the most items on a page of any service.
	PageSize = 2
	// SharedNetwork is the name, and SharedCIDR the one subnet, of the network that Needs.SharedNetwork asks for.
	SharedNetwork = "storage"
	SharedCIDR    = "172.20.0.0/24"
	// DoomedServer is the name of the servers that Needs.DoomedFlavor is for.
	DoomedServer = "doomed"

	smallFlavor    = "2"
	disklessFlavor = "5"
)

// Needs lists the setup of a project that only an operator can do.
type Needs struct {
	// Quota holds limits by the APIs' names for them.
	Quota map[string]int
	// SharedNetwork asks for a network of the operator's that the project may join.
	SharedNetwork bool
	// DoomedFlavor asks for Project.DoomedFlavor.
	DoomedFlavor bool
}

// Project is a new project, with the credentials of its users.
type Project struct {
	// AuthURL ends in /v3.
	AuthURL, Region string
	// Member is a plain member, and Other one of another fresh project. Trustee has
	// no role. TrusteeAdmin may make users in the domain that it logs in to.
	Member, Other, Trustee, TrusteeAdmin gophercloud.AuthOptions
	// DoomedFlavor is the ID of a flavor with which a server named DoomedServer finds a host, and fails to start there.
	DoomedFlavor string
}

// story is a series of cases that share a project and the resources that are slow to create.
type story struct {
	name  string
	needs Needs
	tell  func(*world)
}

func stories() []story {
	// The slowest stories start first, so that the others run alongside them.
	return []story{
		{"BootVolumes", Needs{Quota: map[string]int{"volumes": 3}}, bootVolumes},
		{"FailedServers", Needs{DoomedFlavor: true}, failedServers},
		{"LoadBalancers", Needs{Quota: map[string]int{"member": 2}}, loadBalancers},
		{"L7Policies", Needs{}, l7Policies},
		{"Servers", Needs{}, servers},
		{"LoadBalancerLists", Needs{Quota: map[string]int{"load_balancer": 3}}, loadBalancerLists},
		{"ServerLists", Needs{Quota: map[string]int{"instances": 4}}, serverLists},
		{"ServerGroups", Needs{Quota: map[string]int{"server_groups": 3, "server_group_members": 2}}, serverGroups},
		{"Routing", Needs{Quota: map[string]int{"floatingip": 2, "router": 1}}, routing},
		{"Ports", Needs{SharedNetwork: true}, ports},
		{"NetworkLists", Needs{Quota: map[string]int{"port": 3}}, networkLists},
		{"Volumes", Needs{Quota: map[string]int{"volumes": 3, "gigabytes": 10}}, volumes},
		{"ComputeOffer", Needs{}, computeOffer},
		{"SecurityGroups", Needs{Quota: map[string]int{"security_group": 3, "security_group_rule": 12}}, securityGroups},
		{"Images", Needs{}, images},
		{"Logins", Needs{}, logins},
		{"Trusts", Needs{}, trusts},
		{"Credentials", Needs{}, credentials},
	}
}

// Run runs every case on the cloud in which newProject makes projects.
func Run(t *testing.T, newProject func(*testing.T, Needs) Project) {
	for _, s := range stories() {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			w := &world{t: t, Project: newProject(t, s.needs)}
			w.session = w.as(w.Member)
			s.tell(w)
		})
	}
}

// world is a story's project, seen by its member.
type world struct {
	// t is the test of the current case.
	t *testing.T
	Project
	session
}

// holds runs one case. Those of a story run in order, and build on each other.
func (w *world) holds(name string, check func()) {
	outer := w.t
	defer func() { w.t = outer }()
	outer.Run(name, func(t *testing.T) {
		w.t = t
		check()
	})
}
