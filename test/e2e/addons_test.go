//go:build linux && e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/conftest"
)

const (
	controllerImage = "registry.k8s.io/provider-os/openstack-cloud-controller-manager:v1.36.0"
	withController  = "workers: []\ncontrolPlane: {taints: ['CriticalAddonsOnly:NoSchedule']}\naddons:\n  cloudController: true\n"
)

// controlled is a cluster whose cloud controller is on. The sandbox's registry has no image of it.
type controlled struct{ *cluster }

func TestCloudControllerWithoutItsImage(t *testing.T) {
	scenario[controlled]{
		{"the create fails soon, and names the image", controlled.failsForTheImage},
		{"the node is tainted, and the controller's pod is scheduled all the same", controlled.isTaintedAndScheduled},
		{"the Secret holds cloud.conf and the cloud's CA", controlled.hasItsSecret},
		{"the API server accepts every manifest, and their pods", controlled.acceptsEveryManifest},
		{"an override is applied, and restarts the controller", controlled.takesAnOverride},
		{"an edit in the cluster shows as drift, and is kept", controlled.keepsAnEdit},
		{"an edit and a changed file are refused, with a way out", controlled.refusesToUndoAnEdit},
	}.play(t, controlled{newCluster(t, startLab(t, "--profile", "private-ca"), "cloudy", 1, withController)})
}

func (c controlled) inKubeSystem(t *testing.T, args ...string) result {
	t.Helper()
	return c.kubectl(t, append([]string{"-n", "kube-system"}, args...)...)
}

func (c controlled) secret(t *testing.T, key string) string {
	var secret struct{ Data map[string][]byte }
	c.inKubeSystem(t, "get", "secret", "cloud-config", "-o", "json").decode(t, &secret)
	return string(secret.Data[key])
}

func (c controlled) sharing(t *testing.T) int {
	return must(conftest.Read(c.secret(t, "cloud.conf"))).LoadBalancer.Max_Shared_LB
}

func (c controlled) setSharing(t *testing.T, number string) {
	c.setFile(t, withController+"  cloudConfig: {LoadBalancer: {max-shared-lb: "+number+"}}")
}

func (c controlled) checksum(t *testing.T) string {
	return c.inKubeSystem(t, "get", "daemonset", "cloud-controller", "-o", "jsonpath={.spec.template.metadata.annotations}").ok(t)
}

func (c controlled) failsForTheImage(t *testing.T) {
	c.create(t).is(t, 1, "addon/cloud-controller", "the image "+controllerImage+" cannot be pulled", "Events of pod cloud-controller-", "Scheduled", "kcl mirror list")
	c.openSSH(t)
	c.openKubectl(t)
}

func (c controlled) isTaintedAndScheduled(t *testing.T) {
	c.kubectl(t, "get", "nodes", "-o", "jsonpath={.items[0].spec.taints[*].key}").is(t, 0, "node.cloudprovider.kubernetes.io/uninitialized", "CriticalAddonsOnly")
	c.inKubeSystem(t, "get", "pods", "-l", "kcl/addon=cloud-controller", "-o", "jsonpath={.items[*].spec.nodeName} {.items[*].spec.dnsPolicy}").mustPrint(t, c.server(0)+" Default")
	c.inKubeSystem(t, "get", "deployment", "coredns").is(t, 1, "NotFound")
}

func (c controlled) hasItsSecret(t *testing.T) {
	conf := must(conftest.Read(c.secret(t, "cloud.conf")))
	if conf.Global.CA_File != "/etc/cloud/ca.crt" || conf.Global.Trust_ID == "" || !slices.Equal(conf.Networking.Internal_Network_Name, []string{c.name}) {
		t.Errorf("got %+v", conf)
	}
	// The kubelet has mounted it, and from there it verifies Keystone.
	c.ssh(t, 0, "curl -fsS -o /dev/null --capath /nonexistent --cacert $(ls /var/lib/kubelet/pods/*/volumes/*secret/config/ca.crt) "+conf.Global.Auth_URL).ok(t)
}

func (c controlled) acceptsEveryManifest(t *testing.T) {
	cluster := spec.Defaults()
	cluster.ControlPlane.Count = 3
	in := addons.Inputs{Cluster: cluster, Config: must(addons.Configure(addons.Cloud{ID: "id", Proxy: map[string]string{"https_proxy": "http://proxy"}}))}
	objects, pods := []any{in.Config.ProxySecret()}, []any{}
	for _, addon := range []addons.Addon{addons.CinderCSI, addons.Ingress} {
		for _, o := range must(addon.Objects(in)) {
			if objects = append(objects, o); addons.IsWorkload(o) {
				pod := o.DeepCopy().Object["spec"].(map[string]any)["template"].(map[string]any)
				pod["apiVersion"], pod["kind"], pod["metadata"] = "v1", "Pod", map[string]any{"name": o.GetName()}
				pods = append(pods, pod)
			}
		}
	}
	apply := func(items []any, flags ...string) {
		c.write(t, "objects.json", string(must(json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}))))
		c.inKubeSystem(t, append([]string{"apply", "--server-side", "--validate=strict", "--warnings-as-errors", "-f", "objects.json"}, flags...)...).ok(t)
	}
	apply(objects)
	apply(pods, "--dry-run=server")
	c.inKubeSystem(t, "delete", "deployment,daemonset", "-l", "kcl/addon in (cinder-csi, octavia-ingress)", "--wait=false").ok(t)
}

func (c controlled) takesAnOverride(t *testing.T) {
	before := c.checksum(t)
	c.setSharing(t, "5")
	c.create(t).is(t, 1, "write Secret kube-system/cloud-config", "cannot be pulled")
	if c.sharing(t) != 5 || c.checksum(t) == before {
		t.Errorf("the checksum was %s, and the file is %s", before, c.secret(t, "cloud.conf"))
	}
}

func (c controlled) keepsAnEdit(t *testing.T) {
	if r := c.kcl(t, "status"); strings.Contains(r.stdout, "Drift") {
		t.Fatalf("before any edit: %s", r)
	}
	// Replacing it whole also drops kcl's annotation.
	edited := strings.Replace(c.secret(t, "cloud.conf"), `max-shared-lb = "5"`, `max-shared-lb = "6"`, 1)
	c.write(t, "edited.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: cloud-config}\ndata:\n  cloud.conf: "+
		base64.StdEncoding.EncodeToString([]byte(edited))+"\n  ca.crt: "+base64.StdEncoding.EncodeToString([]byte(c.secret(t, "ca.crt"))))
	c.inKubeSystem(t, "replace", "-f", "edited.yaml").ok(t)

	for command, want := range map[string]string{"status": "Drift: the Secret", "doctor": "drift: the Secret"} {
		if r := c.kcl(t, command); !strings.Contains(r.stdout, want) {
			t.Errorf("want %q from %s", want, r)
		}
	}
	c.create(t).is(t, 1, "replace the pod cloud-controller-", "cannot be pulled")
	if c.sharing(t) != 6 {
		t.Error("the edit was undone")
	}
}

func (c controlled) refusesToUndoAnEdit(t *testing.T) {
	c.setSharing(t, "7")
	c.create(t).is(t, 3, "was edited in the cluster", "delete secret cloud-config")
	if c.sharing(t) != 6 {
		t.Fatal("the edit was undone")
	}
	c.inKubeSystem(t, "delete", "secret", "cloud-config").ok(t)
	c.create(t).is(t, 1, "cannot be pulled")
	if c.sharing(t) != 7 {
		t.Error("the file's value was not written")
	}
}

const ownObjects = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: notes.example.org}
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Note, plural: notes}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {text: {type: string}}}}}]
---
{apiVersion: example.org/v1, kind: Note, metadata: {name: first}, text: one}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: before}, data: {key: file}}
`

// appliesOwnManifests needs a finished cluster with no addons in its file, and leaves the file as it was.
func (c *cluster) appliesOwnManifests(t *testing.T) {
	file := string(must(os.ReadFile(c.path("spec.yaml"))))
	defer c.write(t, "spec.yaml", file)
	use := func(objects, password string) {
		c.write(t, "own.yaml", objects)
		c.write(t, "spec.yaml", file+"\naddons:\n  manifests:\n    - own.yaml\n"+
			"    - '{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {password: "+password+"}}'\n")
	}
	c.kubectl(t, "create", "configmap", "before", "--from-literal=key=cluster").ok(t)
	use(ownObjects, "87654321")
	r := c.create(t)
	if r.is(t, 1, "could not apply Secret own", "expected string"); strings.Contains(r.String(), "87654321") {
		t.Errorf("the password shows: %s", r)
	}
	c.kubectl(t, "get", "note/first", "configmap/before", "-o", "jsonpath={.items[0].text} {.items[1].data.key}").mustPrint(t, "one file")

	c.kubectl(t, "patch", "note", "first", "--type=merge", "-p", `{"text": "edited"}`).ok(t)
	use(ownObjects, "fixed")
	// A cluster with no workers renews the snapshot on this machine at each change.
	want := []string{"addon/manifest-1: apply Secret own", "checkpoint-copies: copy the snapshot off the control plane", "checkpoint: take a snapshot of etcd"}
	if changes := c.create(t, "-o", "json").changes(t); !slices.Equal(slices.Sorted(slices.Values(changes)), want) {
		t.Errorf("changes: %q", changes)
	}
	use(strings.Replace(ownObjects, "text: one", "text: two", 1), "fixed")
	c.create(t).is(t, 1, "edited in the cluster", "kubectl annotate -n default note first kcl-manifests/digest-")
	c.kubectl(t, "annotate", "note", "first", "kcl-manifests/digest-").ok(t)
	c.create(t).ok(t)
	c.kubectl(t, "get", "note", "first", "-o", "jsonpath={.text}").mustPrint(t, "two")
}
