//go:build linux && openstack

package openstack

import "testing"

func TestAControlPlaneGetsALoadBalancerOnlyWithOctaviasRole(t *testing.T) {
	t.Parallel()
	const file = oneNode + "controlPlane: {count: 5}\nidentity: {mode: none}\naccess: {allowedCIDRs: [192.0.2.0/24]}\n"
	p := newProject(t, defaultPages())
	d := p.desk(t, member, nil)
	d.kcl(t, append(d.createArgs(t, "demo", file), "--dry-run")...).is(t, 0, "keepalived", "load-balancer_member")

	p.grant(t, member, "load-balancer_member")
	before := p.inventory(t)
	create := append(d.createArgs(t, "demo", file+"deletionProtection: true"), "--until", "network")
	d.kcl(t, create...).is(t, 0, "a load balancer (amphora)", "add a health monitor for SSH")
	if made := p.inventory(t).since(before).only("loadbalancer"); len(made) != 1 {
		t.Errorf("the load balancers are %v", made)
	}
	d.kcl(t, create...).is(t, 0, "Nothing to change")

	d.kcl(t, "delete", "demo", "--yes").is(t, 3, "kcl unprotect")
	d.kcl(t, "unprotect", "demo", "--yes").is(t, 0)
	d.kcl(t, "delete", "demo", "--yes").is(t, 0, "is deleted")
	p.holdsExactly(t, before)
}
