//go:build linux && openstack

package openstack

import (
	"cmp"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

// resource is one thing in the cloud, with what would show a change to it.
type resource struct {
	Kind, Name, ID string
	Status         string
	Revision       int `json:"revision_number"`
}

type inventory []resource

// inventory lists all that is in the project, and its users and their
// credentials, as the administrator sees them.
func (p *project) inventory(t testing.TB) inventory {
	t.Helper()
	cloud := p.operator
	var all inventory
	add := func(s service, kind, query string, owners ...string) {
		t.Helper()
		type owned struct {
			resource
			ProjectID   string `json:"project_id"`
			TenantID    string `json:"tenant_id"`
			VolumeOwner string `json:"os-vol-tenant-attr:tenant_id"`
			ImageOwner  string `json:"owner"`
			DomainID    string `json:"domain_id"`
		}
		for _, item := range get[[]owned](t, s, query, kind+"s") {
			if slices.Contains(owners, cmp.Or(item.ProjectID, item.TenantID, item.VolumeOwner, item.ImageOwner, item.DomainID)) {
				item.Kind = kind
				all = append(all, item.resource)
			}
		}
	}
	add(cloud.identity, "user", "users", p.domain, p.trusteeDomain, "default")
	add(cloud.identity, "trust", "OS-TRUST/trusts", p.id)
	for _, account := range []string{member, colleague} {
		add(cloud.identity, "application_credential", "users/"+p.accounts[account].UserID+"/application_credentials", p.id)
	}
	inProject := "?project_id=" + p.id
	add(cloud.compute, "server", "servers/detail"+inProject+"&all_tenants=1", p.id)
	add(cloud.compute.at("2.13"), "server_group", "os-server-groups?all_projects=1", p.id)
	for _, kind := range []string{"network", "subnet", "port", "router", "floatingip"} {
		add(cloud.network, kind, kind+"s"+inProject, p.id)
	}
	add(cloud.network, "security_group", "security-groups"+inProject, p.id)
	add(cloud.network, "security_group_rule", "security-group-rules"+inProject, p.id)
	add(cloud.image, "image", "images?visibility=all&owner="+p.id, p.id)
	add(cloud.volume, "volume", "volumes/detail"+inProject+"&all_tenants=1", p.id)
	add(cloud.loadBalancer, "loadbalancer", "lbaas/loadbalancers"+inProject, p.id)
	slices.SortFunc(all, func(a, b resource) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID)) })
	return all
}

func (p *project) holdsExactly(t testing.TB, want inventory) {
	t.Helper()
	if diff := gocmp.Diff(want, p.inventory(t)); diff != "" {
		t.Fatalf("the project differs (-want +got):\n%s", diff)
	}
}

// since returns what is new.
func (i inventory) since(before inventory) inventory {
	return slices.DeleteFunc(slices.Clone(i), func(r resource) bool {
		return slices.ContainsFunc(before, func(old resource) bool { return old.ID == r.ID })
	})
}

func (i inventory) only(kind string) inventory {
	return slices.DeleteFunc(slices.Clone(i), func(r resource) bool { return r.Kind != kind })
}

// counts says how many there are of each kind.
func (i inventory) counts() map[string]int {
	counts := map[string]int{}
	for _, r := range i {
		counts[r.Kind]++
	}
	return counts
}

func (i inventory) hasNoTwins(t *testing.T) {
	t.Helper()
	for n, r := range i {
		if r.Name != "" && slices.ContainsFunc(i[:n], func(twin resource) bool { return twin.Kind == r.Kind && twin.Name == r.Name }) {
			t.Errorf("more than one %s is named %s", r.Kind, r.Name)
		}
	}
}
