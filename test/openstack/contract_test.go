//go:build linux && openstack

package openstack

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"example.com/kcl/internal/testkit/contract"
)

func TestContract(t *testing.T) {
	t.Parallel()
	contract.Run(t, func(t *testing.T, needs contract.Needs) contract.Project {
		p := newProject(t, smallPages())
		p.grant(t, member, "load-balancer_member")
		p.grant(t, other, "load-balancer_member")
		for name, limit := range needs.Quota {
			p.setQuota(t, name, limit)
		}
		if needs.SharedNetwork {
			p.shareNetwork(t)
		}
		made := contract.Project{
			AuthURL: authURL, Region: p.region.name,
			Member: p.accounts[member], Other: p.accounts[other], Trustee: p.accounts[trustee], TrusteeAdmin: p.accounts[trusteeAdmin],
		}
		if needs.DoomedFlavor {
			made.DoomedFlavor = p.doomedFlavor(t)
		}
		return made
	})
}

func (p *project) setQuota(t *testing.T, name string, limit int) {
	t.Helper()
	s, path, key := p.operator.network, "quotas/", "quota"
	switch name {
	case "instances", "server_groups", "server_group_members":
		s, path, key = p.operator.compute, "os-quota-sets/", "quota_set"
	case "volumes", "gigabytes":
		s, path, key = p.operator.volume, "os-quota-sets/", "quota_set"
	case "load_balancer", "member":
		s, path = p.operator.loadBalancer, "lbaas/quotas/"
	}
	s.call(t, http.MethodPut, path+p.id, object{key: object{name: limit}}, nil)
}

// shareNetwork shares with this project alone, so that no other test finds the network.
func (p *project) shareNetwork(t *testing.T) {
	t.Helper()
	neutron := p.operator.network
	id := neutron.create(t, "networks", "network", object{"name": contract.SharedNetwork})
	neutron.create(t, "subnets", "subnet", object{"network_id": id, "cidr": contract.SharedCIDR, "ip_version": 4, "gateway_ip": nil})
	neutron.create(t, "rbac-policies", "rbac_policy", object{"object_type": "network", "object_id": id, "action": "access_as_shared", "target_tenant": p.id})
}

// doomedFlavor is the project's own, and has a hypervisor that starts nothing.
func (p *project) doomedFlavor(t *testing.T) string {
	t.Helper()
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(broken.Close)
	nova := p.operator.compute
	id := nova.create(t, "flavors", "flavor", object{"name": "doomed-" + p.id, "vcpus": 1, "ram": 2048, "disk": 20, "os-flavor-access:is_public": false})
	nova.call(t, http.MethodPost, "flavors/"+id+"/action", object{"addTenantAccess": object{"tenant": p.id}}, nil)
	nova.call(t, http.MethodPost, "flavors/"+id+"/os-extra_specs", object{"extra_specs": object{"kcl:hypervisor": broken.URL}}, nil)
	return id
}
