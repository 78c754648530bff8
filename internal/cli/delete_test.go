package cli

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/sandbox/api"
)

func TestDeleteOnTheWrongCloudSparesBothNamesakes(t *testing.T) {
	w := newWorld(t, api.Options{})
	mine := w.env["KCL_HOME"]
	w.env["KCL_HOME"] = t.TempDir()
	w.create(minimal, "--os-cloud", api.OtherCloud).is(t, 0)
	theirs := w.cloud.Resources()
	w.env["KCL_HOME"] = mine
	w.create(minimal).is(t, 0)
	both := w.cloud.Resources()

	w.env["OS_CLOUD"] = api.OtherCloud
	w.kcl("delete", "demo", "--yes").is(t, 3, "nothing was removed", "`--os-cloud sandbox`")
	w.kcl("delete", "demo", "--os-cloud", api.MemberCloud, "--dry-run").is(t, 0, "- server")
	w.kcl("delete", "demo", "--os-cloud", api.MemberCloud).is(t, 2, "Pass --yes")
	w.kcl("delete", "demo", "--yes", "--id", w.state().Cluster().ID).is(t, 3, "nothing was removed")
	w.kcl("delete", "demo", "--yes", "--os-cloud", api.MemberCloud, "--id", "typo").is(t, 3, w.state().Cluster().ID)
	w.hasOnly(both)
	w.kcl("status").is(t, 3, "(from OS_CLOUD)")

	// With no cloud chosen, the state says where the cluster is.
	delete(w.env, "OS_CLOUD")
	w.kcl("config").is(t, 0, "name: demo")
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(theirs)
	if archived, _ := filepath.Glob(filepath.Join(mine, "archive", "demo-*", "cluster.json")); len(archived) != 1 {
		t.Errorf("archived: %v", archived)
	}
}

func TestDeleteWithNoStateGoesByOwnerTagsAndNotByNames(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(strings.Replace(minimal, "demo", "demo-2", 1)).is(t, 0)
	w.check(networks.Create(t.Context(), w.session(api.MemberCloud).Network, networks.CreateOpts{Name: "demo", Description: "kcl cluster demo"}).Err)
	others := w.cloud.Resources()
	w.create(minimal).is(t, 0)

	w.env["KCL_HOME"] = t.TempDir()
	w.kcl("delete", "demo", "--yes").is(t, 0, "has no state on this machine")
	w.hasOnly(others)
}

func TestPortsGoWithTheirServersButForOneThatOutlastsTheCredential(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	var plan plan.Plan
	w.check(json.Unmarshal([]byte(w.kcl("delete", "demo", "--dry-run", "-o", "json").is(t, 0).stdout), &plan))
	steps, early, late := map[string]engine.Planned{}, 0, 0
	for _, step := range plan.Steps {
		steps[step.ID] = step
	}
	for _, step := range plan.Steps {
		switch name, isPort := strings.CutPrefix(step.Title, "port "); {
		case isPort && len(step.Needs) == 1 && steps[step.Needs[0]].Title == "server "+name:
			early++
		case isPort && slices.ContainsFunc(step.Needs, func(id string) bool { return steps[id].Phase == provision.PhaseTrust }):
			late++
		}
	}
	if early != 2 || late != 1 {
		t.Errorf("%d ports go with their servers, and %d after the credential: %+v", early, late, plan.Steps)
	}
}

func TestDeleteKeepsANetworkThatSomeoneElseUses(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	neutron := w.session(api.MemberCloud).Network
	port, err := ports.Create(t.Context(), neutron, ports.CreateOpts{Name: "demo-node-9", NetworkID: w.added("network")[0].ID}).Extract()
	w.check(err)

	w.kcl("delete", "demo", "--yes").is(t, 1, "resources that kcl did not create", port.ID)
	if len(w.added("server")) != 0 || len(w.added("router")) != 1 {
		t.Errorf("left: %v", w.cloud.Resources())
	}
	w.check(ports.Delete(t.Context(), neutron, port.ID).Err)
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(w.empty)
}

func TestDeleteReportsATrusteeThatItCannotReach(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	w.editClouds(func(s string) string { return strings.Replace(s, api.TrusteeAdminCloud+":", "renamed:", 1) })
	w.kcl("delete", "demo", "--yes").is(t, 0, "trustee kcl-demo-", "may remain")
	if len(w.added("trust")) != 0 || len(w.added("user")) != 1 || len(w.added("network")) != 0 {
		t.Errorf("left: %v", w.cloud.Resources())
	}
}

func TestClusterOfWhichOnlyACredentialExistsIsFoundInItsOwnPlaceAlone(t *testing.T) {
	t.Parallel()
	for _, identity := range []string{"{}", "{mode: application-credential}", "{trustee: sandbox-trustee}"} {
		t.Run(identity, func(t *testing.T) {
			w := newWorld(t, profile(t, "regions"))
			w.create(minimal+"identity: "+identity, "--until", "trust").is(t, 0)
			made := w.cloud.Resources()
			w.env["KCL_HOME"] = t.TempDir()
			w.kcl("delete", "demo", "--yes", "--os-region-name", api.SecondRegion).is(t, 2, "has no cluster")
			w.kcl("delete", "demo", "--yes", "--os-cloud", api.OtherCloud).is(t, 2, "has no cluster")
			w.kcl("delete", "dem", "--yes").is(t, 2, "has no cluster")
			w.hasOnly(made)
			w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
			w.hasOnly(w.empty)
		})
	}
}

func TestAnyMemberDeletesAndTheCreatorRemovesWhatOnlyTheyCan(t *testing.T) {
	w := newWorld(t, profile(t, "zero-disk"))
	w.create(minimal+"identity: {mode: application-credential}").is(t, 0)
	w.env["KCL_HOME"] = t.TempDir()
	w.kcl("delete", "demo", "--yes", "--os-cloud", api.ColleagueCloud).is(t, 0, "its creator can remove it")
	w.counts(map[string]int{"server": 0, "volume": 0, "server_group": 0, "network": 0, "application_credential": 1})
	w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
	w.hasOnly(w.empty)
}
