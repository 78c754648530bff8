//go:build linux && openstack

package openstack

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/state"
)

const (
	oneNode = "workers: []\n"
	// threeNodes are more than a small page holds.
	threeNodes = "workers: [{name: default, count: 2}]\n"

	// These accounts are application credentials of the member.
	restricted   = "restricted"
	unrestricted = "unrestricted"
)

func newProjectWithAppCredentials(t *testing.T, in region) *project {
	t.Helper()
	p := newProject(t, in)
	p.addAppCredential(t, restricted, false)
	p.addAppCredential(t, unrestricted, true)
	return p
}

// identityCase is one way for a cluster to get its credential.
type identityCase struct {
	name, account, file string
	region              region
	// withTrusteeAdmin gives the account the site defaults that name one.
	withTrusteeAdmin bool
	// These say what the cluster must add to the project.
	servers, users, trusts, appCredentials int
}

func TestCreateTwiceThenDelete(t *testing.T) {
	t.Parallel()
	small := smallPages()
	for _, c := range []identityCase{
		{name: "trust to a new trustee, on default pages", account: member, region: defaultPages(), withTrusteeAdmin: true,
			file: threeNodes + "identity: {mode: trust}" + withAddons, servers: 3, users: 1, trusts: 1},
		{name: "trust to a named trustee", account: member, region: small,
			file: oneNode + "identity: {mode: trust, trustee: trustee}" + withAddons, servers: 1, trusts: 1},
		{name: "application credential", account: member, region: small,
			file: threeNodes + "identity: {mode: application-credential}" + withAddons, servers: 3, appCredentials: 1},
		{name: "supplied", account: member, region: small,
			file: oneNode + "identity: {mode: supplied, credential: colleague}" + withAddons, servers: 1},
		{name: "none, from boot volumes", account: member, region: small,
			file: "controlPlane: {flavor: m1.diskless}\nworkers: [{name: default, count: 2, flavor: m1.diskless}]\nidentity: {mode: none}", servers: 3},
		// The tests of delete cover auto for a login by password.
		{name: "auto, by unrestricted application credential", account: unrestricted, region: small, withTrusteeAdmin: true,
			file: oneNode, servers: 1, appCredentials: 1},
		{name: "auto, by restricted application credential", account: restricted, region: small, withTrusteeAdmin: true,
			file: oneNode + "identity: {credential: restricted}", servers: 1},
	} {
		t.Run(c.name, c.run)
	}
}

func (c identityCase) run(t *testing.T) {
	t.Parallel()
	p := newProjectWithAppCredentials(t, c.region)
	var siteDefaults object
	if c.withTrusteeAdmin {
		siteDefaults = p.trusteeDefaults()
	}
	d, before := p.desk(t, c.account, siteDefaults), p.inventory(t)
	create := d.createArgs(t, "demo", c.file)

	d.kcl(t, create...).is(t, 0, "has passed the servers phase")
	created := p.inventory(t)
	c.checkAdded(t, created.since(before))
	var credential gophercloud.AuthOptions
	if c.trusts+c.appCredentials > 0 {
		credential = p.clusterCredential(t, d)
		if servers := get[inventory](t, logIn(t, credential, defaultPages()).compute, "servers", "servers"); len(servers) != c.servers {
			t.Errorf("the cluster's credential sees the servers %v", servers)
		}
	}
	if strings.HasSuffix(c.file, withAddons) {
		d.cloudConfListsServers(t, c.servers)
	}

	d.kcl(t, create...).is(t, 0, "Nothing to change")
	p.holdsExactly(t, created)

	d.kcl(t, "delete", "demo", "--yes").is(t, 0, "is deleted")
	p.holdsExactly(t, before)
	if c.trusts+c.appCredentials > 0 {
		if _, err := authenticate(t.Context(), credential); status(err) != http.StatusUnauthorized && status(err) != http.StatusNotFound {
			t.Errorf("a login with the deleted cluster's credential gave %v", err)
		}
	}
	d.kcl(t, "delete", "demo", "--yes").is(t, 0, "has no resources of")
}

func (c identityCase) checkAdded(t *testing.T, added inventory) {
	t.Helper()
	added.hasNoTwins(t)
	for kind, want := range map[string]int{"server": c.servers, "user": c.users, "trust": c.trusts, "application_credential": c.appCredentials} {
		if got := added.only(kind); len(got) != want {
			t.Errorf("want %d of the kind %s, got %v", want, kind, got)
		}
	}
	for _, server := range added.only("server") {
		if server.Status != "ACTIVE" {
			t.Errorf("%s is %s", server.Name, server.Status)
		}
	}
}

// clusterCredential is the login that kcl has saved for the desk's only cluster.
func (p *project) clusterCredential(t *testing.T, d desk) gophercloud.AuthOptions {
	t.Helper()
	files, _ := filepath.Glob(d.dir + "/state/clusters/*/cluster.json")
	if len(files) != 1 {
		t.Fatalf("want the state of one cluster, got %q", files)
	}
	text, err := os.ReadFile(files[0])
	check(t, err)
	var cluster struct{ Credential state.Credential }
	check(t, json.Unmarshal(text, &cluster))
	saved := cluster.Credential
	switch saved.TrusteeID {
	case "":
		return gophercloud.AuthOptions{ApplicationCredentialID: saved.ID, ApplicationCredentialSecret: saved.Secret}
	case p.accounts[trustee].UserID:
		saved.Secret = p.accounts[trustee].Password
	}
	return gophercloud.AuthOptions{UserID: saved.TrusteeID, Password: saved.Secret, Scope: &gophercloud.AuthScope{TrustID: saved.ID}}
}

func TestLoginThatCannotDelegateIsRefusedBeforeAnythingIsMade(t *testing.T) {
	t.Parallel()
	p := newProjectWithAppCredentials(t, smallPages())
	before := p.inventory(t)
	for _, c := range []struct{ account, identity, why string }{
		{restricted, "{mode: auto}", "restricted"},
		{restricted, "{mode: application-credential}", "restricted"},
		{restricted, "{mode: trust, trustee: trustee}", "create a trust"},
		{unrestricted, "{mode: trust, trustee: trustee}", "create a trust"},
		{member, "{mode: supplied, credential: other}", "project"},
	} {
		d := p.desk(t, c.account, nil)
		d.kcl(t, d.createArgs(t, "demo", "identity: "+c.identity)...).is(t, 3, c.why)
	}
	p.holdsExactly(t, before)
}
