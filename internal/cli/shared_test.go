package cli

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/fixture"
)

func TestDeleteKeepsUsersDisksUnlessItIsToldOtherwise(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"volumes: [{name: data, size: 5, mount: /srv/data}, {name: images, size: 5, mount: /var/lib/containerd}]").is(t, 0)
	w.counts(map[string]int{"volume": 6})
	id := w.saved().ID
	w.kcl("delete", "demo", "--yes").is(t, 0, "--delete-volumes")
	w.counts(map[string]int{"server": 0, "volume": 3})
	w.kcl("delete", "demo", "--yes", "--id", id, "--delete-volumes").is(t, 0)
	w.hasOnly(w.empty)
}

func TestDisksAddressesAndRulesCountInTheQuota(t *testing.T) {
	for quota, keys := range map[string]string{
		"volumes":        "volumes: [{name: data, size: 1}]",
		"gigabytes":      "workers: [{count: 1, volumes: [{name: data, size: 3}]}]",
		"floatingip":     "workers: [{count: 2, floatingIPs: true}]",
		"security_group": "firewall: [{port: 80, from: 0.0.0.0/0}]",
	} {
		t.Run(quota, func(t *testing.T) {
			w := newWorld(t, api.Options{Quota: map[string]int{quota: map[bool]int{true: 3, false: 2}[quota == "security_group"]}})
			w.create(minimal, "--dry-run").is(t, 0)
			w.create(minimal+keys).is(t, 3, "quota")
			w.isUntouched()
		})
	}
}

func TestTheUsersOwnAddressIsUsedAndKept(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	public := w.saved().Choices.ExternalNetwork.ID
	w.kcl("delete", "demo", "--yes").is(t, 0)
	own := fixture.Must(floatingips.Create(t.Context(), w.session(api.MemberCloud).Network, floatingips.CreateOpts{FloatingNetworkID: public}).Extract())

	w.create(minimal+"api: {address: 192.0.2.9}").is(t, 3, "192.0.2.9")
	w.create(minimal+"api: {address: "+own.FloatingIP+"}").is(t, 0)
	if got := w.saved().FloatingIP.String(); got != own.FloatingIP {
		t.Errorf("the cluster's address is %s, want %s", got, own.FloatingIP)
	}
	w.loseState()
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.leaves(w.empty, own.ID)
}

func TestARegistrysPasswordIsRequiredAndStaysOutOfUserData(t *testing.T) {
	const password, registry = "a registry's password", "registries: [{host: r.example.org, user: team, passwordEnv: PASSWORD}]\n"
	t.Parallel()
	for _, engine := range []string{"kubernetes", "swarm"} {
		w := startWorld(t, api.Options{})
		file := minimal + registry + "engine: " + engine
		w.create(file).is(t, 2, "PASSWORD")
		w.env["PASSWORD"] = password
		secrets := []string{password, base64.StdEncoding.EncodeToString([]byte("team:" + password))}
		w.create(file, "--debug").is(t, 0).lacks(t, secrets...)
		w.allUserData().lacks(t, secrets...)
		w.kcl("config", "--show-secrets").is(t, 0, "passwordEnv").lacks(t, secrets...)
	}
}

func TestPreflightSaysThatHelmIsMissing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	w := startWorld(t, api.Options{})
	w.create(minimal+"addons: {charts: [{name: a, chart: a, repo: 'https://charts.example.org', version: 1.0.0}]}", "--until", "verify", "--dry-run").is(t, 3, "Install Helm")
	w.isUntouched()
}

func TestAnOIDCKubeconfigRunsKubeloginAndHoldsNoKey(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"api: {oidc: {issuerURL: 'https://login.example.org', clientID: kubernetes, scopes: [email]}}").is(t, 0)
	w.kcl("kubeconfig", "--oidc").is(t, 0, "oidc-login", "--oidc-issuer-url=https://login.example.org", "--oidc-client-id=kubernetes", "--oidc-extra-scope=email").
		lacks(t, "client-key-data")
}

func TestApplyCreatesOnlyAClusterThatALaterRunCanManage(t *testing.T) {
	w := newWorld(t, api.Options{})
	apply := func(file string) result {
		return runWith(Process{Args: []string{"apply", "-f", "-", "--create", "--yes", "--dry-run"}, Stdin: strings.NewReader(file)}, w.env)
	}
	apply(minimal).is(t, 3, "access.sshKeys is empty")
	w.newHomeWithSSHKey()
	apply(minimal).is(t, 0, "Plan: create cluster demo")
	w.isUntouched()

	w.create(minimal, "--until", "network").is(t, 0)
	w.loseState()
	apply(minimal).is(t, 3, "has begun to create", "kcl delete demo")
}

func TestAllPortsAreOneRuleWithNoRange(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"workers: [{count: 1, firewall: [{port: 1-65535, from: 192.0.2.0/24}]}]").is(t, 0)
	writes := slices.DeleteFunc(w.takeWrites(), func(write string) bool { return !strings.Contains(write, "192.0.2.0/24") })
	if len(writes) != 1 || strings.Contains(writes[0], "port_range") {
		t.Errorf("the rule was sent as %q", writes)
	}
}
