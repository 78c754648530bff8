package wizard

import (
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

// fileAfter returns the cluster file that the answers lead to, on a cloud that has no quota.
func fileAfter(t *testing.T, cloud *fixedCloud, answers script) string {
	t.Helper()
	cloud.offer.Quotas = nil
	return play(t, cloud, answers)[reviewTitle].file
}

func TestTheOptionsCostOneQuestionAndWriteNothingByDefault(t *testing.T) {
	cloud := newFixedCloud(t)
	cloud.offer.Defaults.Access.SSHKeys = []string{cloud.offer.SSHKeys[1].Line}
	questions := play(t, cloud, nil)
	for title, q := range questions {
		if q.topic == "options" && title != optionsTitle {
			t.Errorf("%q was asked", title)
		}
	}
	if file := questions[reviewTitle].file; !strings.HasSuffix(file, "count: 2\nnetwork:\n  external: public\n") || strings.Contains(file, "version:") {
		t.Errorf("the file is:\n%s", file)
	}
}

func TestOptionsAreWrittenToTheFile(t *testing.T) {
	const addPool, poolName, addons = "Add a worker pool", "What is the pool's name?", "Which add-ons?"
	oldest := releases.Oldest().Patch
	for name, c := range map[string]struct {
		answers        script
		want, unwanted string
	}{
		"a version": {script{optionsTitle: {"Kubernetes version"}, "Which Kubernetes version?": {oldest}}, "version: " + oldest, "addons:"},
		"a worker flavor that is too small for the control plane": {
			script{optionsTitle: {"Worker flavor"}, "Which flavor for pool default?": {"tiny"}},
			"flavor: medium\nworkers:\n  - name: default\n    count: 2\n    flavor: tiny\n", "version:",
		},
		"a pool whose name is a YAML keyword": {
			script{optionsTitle: {addPool}, poolName: {"no"}, "Which flavor for pool no?": {"large"}, "How many workers in pool no?": {"4"}},
			"  - name: \"no\"\n    count: 4\n    flavor: large\n", "pool-2",
		},
		"a pool that is given up": {script{optionsTitle: {addPool}, "Which flavor for pool pool-2?": {goBack}, poolName: {"pool-2", goBack}}, "name: default", "pool-2"},
		"a pool that is removed":  {script{optionsTitle: {addPool, addPool, "Remove pool pool-2"}}, "name: pool-3", "pool-2"},
		"a pool that survives going back": {
			script{optionsTitle: {addPool, goBack}, "Which SSH key?": {noKey, goBack}, "Who may reach SSH and the API?": {anyone, goBack}, "Which external network?": {"lab", goBack}, "How many workers?": {"2", "5"}},
			"count: 5\n  - name: pool-2\n", "count: 2",
		},
		"add-ons": {
			script{optionsTitle: {"Add-ons"}, addons: {"cinder-csi", "metrics-server", "octavia-ingress", "metrics-server"}},
			"addons:\n  cinderCSI: false\n  ingress: octavia\n", "metricsServer",
		},
		"add-ons that a swarm drops": {
			script{
				optionsTitle: {"Add-ons", goBack}, addons: {"cinder-csi"}, "Which SSH key?": {noKey, goBack}, "Who may reach SSH and the API?": {anyone, goBack},
				"Which external network?": {"lab", goBack}, "How many workers?": {"2", goBack}, "How many control-plane nodes?": {"1", goBack},
				"Which flavor?": {"medium", goBack}, "Which image?": {"debian-12", goBack}, "Which engine?": {spec.EngineKubernetes, spec.EngineSwarm},
			},
			"engine: swarm", "addons:",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if file := fileAfter(t, newFixedCloud(t), c.answers); !strings.Contains(file, c.want) || strings.Contains(file, c.unwanted) {
				t.Errorf("want %q and no %q in:\n%s", c.want, c.unwanted, file)
			}
		})
	}
}

func TestAPoolNeedsAFreeAndValidName(t *testing.T) {
	q := everyQuestion(t)["What is the pool's name?"]
	for _, name := range []string{"Batch", "default", spec.ControlPlanePool} {
		if _, err := q.check(name); err == nil {
			t.Errorf("%q is accepted", name)
		}
	}
}

func TestTheChosenSSHKeyReplacesOnlyTheUsersOwn(t *testing.T) {
	own := newFixedCloud(t).offer.SSHKeys
	colleague, work, site := own[0], own[1], publicKey(t, 3, "operator")
	choose := func(answer string) script { return script{optionsTitle: {"SSH key"}, "Which SSH key?": {answer}} }
	for name, c := range map[string]struct {
		// keys is how many of the two keys the user has.
		keys     int
		defaults []string
		answers  script
		want     []string
	}{
		"Enter takes a key whose private key is here": {2, nil, nil, []string{work.Line}},
		"Enter takes no key that may be another's":    {1, nil, nil, nil},
		"the default key is replaced":                 {2, []string{work.Line}, choose(colleague.Path), []string{colleague.Line}},
		"the default key is declined":                 {2, []string{work.Line}, choose(noKey), nil},
		"the site's key stays":                        {2, []string{site}, choose(work.Path), []string{site, work.Line}},
	} {
		cloud := newFixedCloud(t)
		cloud.offer.SSHKeys, cloud.offer.Defaults.Access.SSHKeys = own[:c.keys], c.defaults
		var file struct{ Access map[string][]string }
		err := yaml.Unmarshal([]byte(fileAfter(t, cloud, c.answers)), &file)
		if got, written := file.Access["sshKeys"]; err != nil || !written || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, and %v", name, file.Access, err)
		}
	}
}
