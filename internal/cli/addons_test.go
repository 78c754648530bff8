package cli

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

const loneNode = minimal + "workers: []\n"

// newAddonWorld has site defaults that give pods an address of Keystone, which nothing here calls.
func newAddonWorld(t *testing.T, options api.Options) *world {
	w := newWorld(t, options)
	w.editClouds(func(s string) string {
		return strings.ReplaceAll(s, "    kcl:\n", "    kcl:\n      addons: {cloudConfig: {Global: {auth-url: 'https://keystone.invalid/v3'}}}\n")
	})
	return w
}

// editRecord puts the saved cluster in a state that a cloud with no machines cannot bring it to.
func (w *world) editRecord(edit func(*state.Cluster)) {
	path := sure(filepath.Glob(filepath.Join(w.env["KCL_HOME"], "clusters", "*", "cluster.json")))[0]
	record := state.Cluster{Milestones: map[state.Milestone]bool{}}
	w.check(json.Unmarshal(sure(os.ReadFile(path)), &record))
	edit(&record)
	w.check(os.WriteFile(path, sure(json.Marshal(record)), 0o600))
}

func (w *world) withoutCinder(status int) { w.answersWith("/volume", status) }

func TestAddonsThatCannotBeServedAreOffByDefaultAndAnErrorWhenAskedFor(t *testing.T) {
	t.Parallel()
	const (
		ownPassword = "identity: {mode: supplied, credential: sandbox}\n"
		tunnel      = "addons: {cloudConfig: {Global: {auth-url: 'http://localhost:5000/v3'}}"
		metal       = "controlPlane: {flavor: bm.medium, serverType: baremetal}\n"
	)
	for _, c := range []struct {
		profiles, file string
		exit           int
		want           string
	}{
		{"", "", 0, "Cloud controller; Cinder CSI\n"},
		{"", "addons: {ingress: octavia, cinderCSI: false}", 0, "Cloud controller; Octavia ingress; Cinder CSI off, as the cluster file"},
		{"", "identity: {mode: none}", 0, "Cloud controller off, as the cluster has no credential"},
		{"", "identity: {mode: none}\naddons: {cloudConfig: {Global: {region: a}}}", 0, "none is written"},
		{"", ownPassword, 0, "Cinder CSI off, as sandbox has your own password"},
		{"", ownPassword + "addons: {cloudController: true}", 3, "6:27: addons.cloudController: this add-on cannot work: sandbox has your own password"},
		{"no-octavia", "addons: {cloudController: true}", 0, "Cloud controller;"},
		{"no-octavia", "addons: {ingress: octavia}", 3, "addons.ingress: this add-on cannot work"},
		{"ovn", "addons: {ingress: octavia}", 3, "cannot route HTTP"},
		{"", tunnel + "}", 0, "Cloud controller off, as pods cannot reach Keystone at localhost"},
		{"", tunnel + ", cloudController: true}", 3, "Set auth-url"},
		{"baremetal", metal, 0, "Cinder CSI off, as pods run on bare metal"},
		{"baremetal", metal + "addons: {cinderCSI: true}", 0, "; Cinder CSI\n"},
		{"reserved-zone", "zones: [arm]", 0, "Cinder CSI off, as Cinder has none of the zones in which pods run"},
		{"reserved-zone", "zones: [az-1]\naddons: {storageClasses: [{name: a, zone: az-2, default: true}]}", 3, "the default class would serve none"},
		{"split-zones", "", 0, "all volumes in Cinder's zone nova"},
	} {
		t.Run(c.profiles+c.file, func(t *testing.T) {
			w := newAddonWorld(t, profile(t, strings.Fields(c.profiles)...))
			w.create(loneNode+c.file, "--dry-run").is(t, c.exit, c.want)
			w.isUntouched()
		})
	}
}

func TestCinderCSINeedsRoomForAVolume(t *testing.T) {
	w := newAddonWorld(t, api.Options{})
	w.editReplies("/limits", `"totalVolumesUsed":0`, `"totalVolumesUsed":1000`)
	w.create(loneNode, "--dry-run").is(t, 0, "Cinder CSI off, as the project's quota of volumes is full")
	w.create(loneNode+"addons: {cinderCSI: true}", "--dry-run").is(t, 3, "quota of volumes is full")
}

func TestLoginThatAPodCannotRepeatServesNoAddon(t *testing.T) {
	w := newAddonWorld(t, api.Options{})
	token := w.session(api.ColleagueCloud).Identity.Token()
	w.editClouds(func(s string) string {
		return s + "  by-token: {auth: {auth_url: " + api.AuthURL(w.server.URL) + ", token: " + token + "}}\n"
	})
	file := loneNode + "identity: {mode: supplied, credential: by-token}\n"
	w.create(file, "--dry-run").is(t, 0, "off, as by-token logs in with a token")
	w.create(file+"addons: {cinderCSI: true}").is(t, 3, "addons.cinderCSI: this add-on cannot work")
}

func TestEndpointOverridesAreWarnedOf(t *testing.T) {
	w := newAddonWorld(t, api.Options{})
	w.editClouds(func(s string) string {
		return strings.Replace(s, "  sandbox:\n", "  sandbox:\n    network_endpoint_override: "+w.server.URL+"/network\n", 1)
	})
	w.create(loneNode, "--dry-run").is(t, 0, "sets network_endpoint_override. The add-ons have no such setting")
}

func TestCinderBeingDownFreezesNothingAndMattersOnlyToCSI(t *testing.T) {
	w := newAddonWorld(t, api.Options{})
	w.withoutCinder(http.StatusInternalServerError)
	w.create(loneNode+"addons: {cinderCSI: true}").is(t, 1, "could not tell whether Cinder CSI can work")
	w.isUntouched()
	if r := w.create(loneNode+"addons: {cinderCSI: false}", "--dry-run").is(t, 0); strings.Contains(r.String(), "Cinder answers") {
		t.Errorf("Cinder was asked: %s", r)
	}
	w.create(loneNode).is(t, 0, "Cinder CSI is skipped for now")

	w.editRecord(func(c *state.Cluster) { c.Milestones[state.KubeadmStarted] = true })
	w.withoutCinder(http.StatusForbidden)
	w.create(loneNode, "--dry-run").is(t, 0, "Cinder CSI off, as Cinder refuses")
	w.interceptWith(nil)
	w.create(loneNode, "--dry-run").is(t, 0, "Cloud controller; Cinder CSI\n")
}

func TestWhatCreateMayChangeOfTheAddons(t *testing.T) {
	w := newAddonWorld(t, api.Options{})
	plan := func(addons string) result { return w.create(loneNode+"addons: {"+addons+"}", "--dry-run") }
	w.create(loneNode+"addons: {ingress: octavia}").is(t, 0)
	plan("cloudController: false").is(t, 0, "Cloud controller off")

	w.editRecord(func(c *state.Cluster) {
		c.Milestones[state.KubeadmStarted], c.Milestones[state.AddonApplied] = true, true
	})
	plan("cloudController: false").is(t, 3, "addons.cloudController: the nodes have registered")
	plan("cinderCSI: false").is(t, 0, "-l kcl/addon=cinder-csi", "-l kcl/addon=octavia-ingress")

	w.editRecord(func(c *state.Cluster) {
		c.Milestones[state.CreateFinished], c.Choices.Addons.CinderCSIRan, c.Choices.Addons.IngressRan = true, true, true
	})
	plan("cinderCSI: false").is(t, 3, "addons.cinderCSI: this add-on is installed", "addons.ingress: this add-on is installed")
	plan("ingress: octavia, cloudConfig: {LoadBalancer: {max-shared-lb: 1}}").is(t, 0, "Cloud controller; Octavia ingress; Cinder CSI\n")

	w.editRecord(func(c *state.Cluster) { c.Choices.Addons = state.Addons{} })
	plan("").is(t, 0, "Cloud controller off, as the cluster was created without it; Cinder CSI off")
	plan("cloudController: true").is(t, 3, "the nodes have registered")
	plan("cinderCSI: true").is(t, 0, "; Cinder CSI\n")
}

func TestClusterFromBeforeTheAddonsStaysWithoutThem(t *testing.T) {
	w, file := newAddonWorld(t, api.Options{}), loneNode+"addons: {cloudController: true, cinderCSI: true}"
	w.create(file).is(t, 0)
	w.editRecord(func(c *state.Cluster) { c.Milestones[state.KubeadmStarted], c.Choices.Addons = true, state.Addons{} })
	w.editRecord(func(c *state.Cluster) { c.Format = 2 })
	for range 2 {
		w.create(loneNode).is(t, 0, "Cloud controller off", "Cinder CSI off")
	}
	w.create(file).is(t, 3, "addons.cloudController: the nodes have registered")
}

func TestValidateReadsManifestsAndShowsNoneOfTheirText(t *testing.T) {
	t.Parallel()
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hush}}"
	dir := t.TempDir()
	validate := func(manifests string) result {
		sure(0, os.WriteFile(filepath.Join(dir, "c.yaml"), []byte(minimal+"addons: {manifests: ["+manifests+"]}"), 0o600))
		r := run(map[string]string{"KCL_HOME": dir}, "validate", "-o", "json", "-f", filepath.Join(dir, "c.yaml"))
		if strings.Contains(r.String(), "hush") {
			t.Errorf("a secret shows: %s", r)
		}
		return r
	}
	sure(0, os.WriteFile(filepath.Join(dir, "own.yaml"), []byte(strings.Replace(secret, ": a", ": b", 1)), 0o600))
	validate("own.yaml, '"+secret+"'").is(t, 0, "own.yaml", "[redacted]")
	validate("gone.yaml").is(t, 2, "c.yaml:4:22: addons.manifests[0]", "gone.yaml cannot be read")
	validate("own.yaml, {from: own.yaml}").is(t, 2, "Secret b is in addons.manifests[0] already")
	validate("{content: 'key: hush'}").is(t, 2, "no apiVersion")
	validate("'"+strings.Replace(secret, ": a", ": cloud-config, namespace: kube-system", 1)+"'").is(t, 2, "the one that kcl writes")
}

func TestMirrorListNamesTheImagesOfAddonsThatMayBeOn(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]int{"": 7, "addons: {ingress: octavia}": 8, "addons: {cinderCSI: false}": 1, "identity: {mode: none}": 0, "engine: swarm": 0} {
		var list struct{ Images []json.RawMessage }
		r := runWith(Process{Args: []string{"mirror", "list", "-o", "json", "-f", "-"}, Stdin: strings.NewReader(minimal + file)}, map[string]string{"KCL_HOME": t.TempDir()})
		sure(0, json.Unmarshal([]byte(r.is(t, 0).stdout), &list))
		got := 0
		for _, image := range list.Images {
			if text := string(image); strings.Contains(text, "/provider-os/") || strings.Contains(text, "/sig-storage/") {
				got++
			}
		}
		if got != want {
			t.Errorf("%q: want %d images of add-ons in %s", file, want, r)
		}
	}
}

func TestDefaultAddonsGiveWayToTheUsersOwn(t *testing.T) {
	const (
		on         = "addons: {networkPolicy: true, metricsServer: true"
		apiService = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io}}"
		pdb        = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a, namespace: kube-system}, spec: {selector: {}}}"
	)
	w := newAddonWorld(t, api.Options{})
	for file, want := range map[string]string{
		on + "}":              "NetworkPolicy controller; metrics-server; CoreDNS's PDB; Cloud controller",
		on + "}\nworkers: []": "CoreDNS's PDB off, as fewer than two nodes can run CoreDNS",
		on + ", manifests: ['" + apiService + "']}":                         "metrics-server off, as addons.manifests has its own",
		on + ", manifests: ['" + pdb + "']}":                                "CoreDNS's PDB off, as addons.manifests has its own",
		on + "}\nkubelet: {tlsCertFile: /a.crt, tlsPrivateKeyFile: /a.key}": "metrics-server off, as the kubelets have no certificates",
		on + "}\nkubelet: {serverTLSBootstrap: true}":                       "only while it runs",
	} {
		w.create(minimal+file, "--dry-run").is(t, 0, want)
	}
}

func TestMirrorListNamesTheImagesOfTheDefaultAddons(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]int{"": 2, "identity: {mode: none}": 2, "addons: {networkPolicy: false}": 1, "engine: swarm": 0} {
		r := runWith(Process{Args: []string{"mirror", "list", "-o", "json", "-f", "-"}, Stdin: strings.NewReader(minimal + file)}, map[string]string{"KCL_HOME": t.TempDir()})
		var list struct{ Images []json.RawMessage }
		sure(0, json.Unmarshal([]byte(r.is(t, 0).stdout), &list))
		got := 0
		for _, image := range list.Images {
			if text := string(image); strings.Contains(text, "cloudnativelabs/kube-router:v") || strings.Contains(text, "metrics-server/metrics-server:v") {
				got++
			}
		}
		if got != want {
			t.Errorf("%q: want %d of their images in %s", file, want, r)
		}
	}
}

func TestStorageClassesAreCheckedOfflineAndAgainstCinder(t *testing.T) {
	w := newAddonWorld(t, api.Options{})
	plan := func(classes string) result {
		return w.create(loneNode+"addons: {storageClasses: ["+classes+"]}", "--dry-run")
	}
	plan("{name: Fast}, {name: a, default: true}, {name: a, default: true, reclaimPolicy: Keep}").
		is(t, 2, "4 problems", `"Fast" is not a name`, "listed twice", "already the default", "reclaimPolicy")
	plan("{name: a, type: fsat, zone: moon}").is(t, 3, `storageClasses[0].type: the cloud has no volume type "fsat"`, `Cinder has no available zone "moon"`)
	plan("{name: a, type: fast, zone: nova, default: true, reclaimPolicy: Retain}").is(t, 0)
	w.create(loneNode+"addons: {cinderCSI: false, storageClasses: [{name: a}]}", "--dry-run").is(t, 0, "no StorageClass is created")
}
