//go:build linux && openstack

package openstack

import (
	"slices"
	"testing"
)

func TestColleagueWithNoStateDeletesAClusterAndItsTrust(t *testing.T) {
	t.Parallel()
	p := newProject(t, smallPages())
	creator, before := p.desk(t, member, p.trusteeDefaults()), p.inventory(t)
	creator.kcl(t, creator.createArgs(t, "demo", threeNodes)...).is(t, 0)
	created := p.inventory(t)
	if trusts := created.only("trust"); len(trusts) != 1 {
		t.Fatalf("auto made the trusts %v", trusts)
	}

	p.desk(t, other, p.trusteeDefaults()).kcl(t, "delete", "demo", "--yes").is(t, 2, "has no cluster")
	p.holdsExactly(t, created)

	p.desk(t, colleague, p.trusteeDefaults()).kcl(t, "delete", "demo", "--yes").is(t, 0, "no state on this machine", "is deleted")
	p.holdsExactly(t, before)
}

func TestColleagueWithNoStateLeavesOnlyTheCreatorsApplicationCredential(t *testing.T) {
	t.Parallel()
	p := newProject(t, smallPages())
	creator, before := p.desk(t, member, nil), p.inventory(t)
	creator.kcl(t, creator.createArgs(t, "demo", oneNode)...).is(t, 0)
	credentials := p.inventory(t).only("application_credential")
	if len(credentials) != 1 {
		t.Fatalf("auto made the application credentials %v", credentials)
	}

	p.desk(t, colleague, nil).kcl(t, "delete", "demo", "--yes").is(t, 0, "its creator can remove it", "is deleted")
	p.holdsExactly(t, slices.Concat(credentials, before))

	// The creator needs no state for that.
	p.desk(t, member, nil).kcl(t, "delete", "demo", "--yes").is(t, 0, "is deleted")
	p.holdsExactly(t, before)
}
