package addons

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

func TestEveryManifestHasAnEntryAndEveryObjectItsLabel(t *testing.T) {
	if files := must(manifests.ReadDir("manifests")); len(files) != len(Registry()) {
		t.Errorf("%d manifests for %d entries", len(files), len(Registry()))
	}
	in := inputs(someCloud(), "")
	for _, e := range Registry() {
		for _, o := range must(e.Addon.Objects(in)) {
			if o.GetLabels()[Label] != string(e.Addon) {
				t.Errorf("%s of %s would never be removed", Name(o), e.Addon)
			}
		}
		for _, image := range e.Addon.Images(in.Cluster) {
			if _, version, _ := strings.Cut(image, ":v"); version == "" || e.VersionField == "" {
				t.Errorf("%s pulls %q, which %q chooses", e.Addon, image, e.VersionField)
			}
		}
	}
}

func TestARemovalIsRecordedWhereverTheStateKeepsIt(t *testing.T) {
	chosen := state.Addons{CinderCSIRemoval: state.Removing, Leaving: []string{string(NetworkPolicy)}, Enabled: []string{string(CoreDNSPDB)}, Ingress: true}
	before := chosen
	for _, addon := range Removing(chosen) {
		addon.RecordRemoved(&chosen)
	}
	if got := fmt.Sprint(Removing(before), Removing(chosen), Enabled(chosen)); got != "[network-policy cinder-csi] [] [dns-budget octavia-ingress]" {
		t.Errorf("got %s", got)
	}
}

func TestThePolicyControllerRunsEverywhereWithoutPrivileges(t *testing.T) {
	in := inputs(Cloud{}, "network: {services: 10.32.0.0/16}\napi: {extraArgs: {service-node-port-range: 20000+99}}\ncomponents: {kubeRouter: {version: 2.1.0}}")
	pod := pods(must(NetworkPolicy.Objects(in)))["network-policy"].Spec
	c := pod.Containers[0]
	if !slices.Equal(pod.Tolerations, []corev1.Toleration{tolerate("")}) || pod.HostPID || c.SecurityContext.Privileged != nil ||
		fmt.Sprint(*c.SecurityContext.Capabilities) != "{[NET_ADMIN NET_RAW] [ALL]}" || c.Image != "docker.io/cloudnativelabs/kube-router:v2.1.0" {
		t.Errorf("got %+v", pod)
	}
	for _, want := range []corev1.EnvVar{{Name: "SERVICE_CIDR", Value: "10.32.0.0/16"}, {Name: "NODE_PORTS", Value: "20000-20099"}} {
		if !slices.Contains(c.Env, want) {
			t.Errorf("%v lacks %v", c.Env, want)
		}
	}
}

func TestThePolicyControllerStartsAfterKubeProxy(t *testing.T) {
	for file, want := range map[string]string{"": "3 --run-firewall=true", "kubeProxy: {mode: nftables}": "0 --run-firewall=true"} {
		c := pods(must(NetworkPolicy.Objects(inputs(Cloud{}, file))))["network-policy"].Spec.Containers[0]
		dir := t.TempDir()
		// kube-proxy's chain appears at the third look. The stand-in for kube-router prints how many looks came before it.
		for name, script := range map[string]string{
			"iptables":    `echo >>looks; [ "$(wc -l <looks)" -ge 3 ]`,
			"kube-router": `touch looks; echo $(wc -l <looks) "$1"`,
			"timeout":     `shift; exec "$@"`, // macOS lacks this program, which the image has.
		} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		cmd := exec.CommandContext(t.Context(), c.Command[0], slices.Concat(c.Command[1:3], []string{path.Base(c.Command[3])}, c.Args)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH")}
		for _, variable := range c.Env {
			cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
		}
		if out, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(out)) != want {
			t.Errorf("with %q, want %q, got %q (%v)", file, want, out, err)
		}
	}
}

func TestMetricsServerSkipsNoVerificationAndHasAPlaceOnATaintedCluster(t *testing.T) {
	in := inputs(Cloud{}, "taints: ['CriticalAddonsOnly:NoExecute']")
	in.CA, in.Certificate = "the CA", pki.Pair{Cert: "the certificate", Key: "the key"}
	objects := must(MetricsServer.Objects(in))
	text := string(must(objects[len(objects)-1].MarshalJSON()))
	pod := pods(objects)["metrics-server"].Spec
	if !strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(in.CA))) || strings.Contains(text+fmt.Sprint(pod.Containers[0].Args), "insecure") {
		t.Errorf("got %s and %v", text, pod.Containers[0].Args)
	}
	if files, others := mounted(objects, pod, pod.Containers[0]); files["/etc/tls/tls.key"] != "the key" || files["/etc/tls/tls.crt"] != "the certificate" || others != nil {
		t.Errorf("it mounts %v and %v", files, others)
	}
	if !slices.Contains(pod.Tolerations, tolerate("CriticalAddonsOnly")) || slices.Contains(pod.Tolerations, tolerate("")) {
		t.Errorf("it tolerates %v", pod.Tolerations)
	}
}

func TestCoreDNSHasAPDBOnlyWhereADrainCanSatisfyIt(t *testing.T) {
	for file, want := range map[string]bool{
		"":                                      true,
		"workers: []":                           false,
		"workers: []\ncontrolPlane: {count: 3}": true,
		"workers: [{name: a, count: 3, taints: ['a=b:NoSchedule']}]":                   false,
		"workers: [{name: a, count: 1, taints: ['a=b:PreferNoSchedule']}]":             true,
		"workers: [{name: a, count: 1}]\ncontrolPlane: {taints: ['mine=1:NoExecute']}": false,
	} {
		if why := CoreDNSPDB.Entry().Obstacle(inputs(Cloud{}, file).Cluster); (why == "") != want {
			t.Errorf("%q: got %q", file, why)
		}
	}
}

func TestMetricsServerRequestsMoreForEachHundredNodes(t *testing.T) {
	for workers, want := range map[int]string{2: "100m 200Mi", 99: "100m 200Mi", 100: "200m 400Mi", 999: "1 2000Mi"} {
		in := inputs(Cloud{}, fmt.Sprintf("workers: [{count: %d}]\nnetwork: {subnet: 10.0.0.0/20}\nflannel: {network: 10.128.0.0/12}", workers))
		requests := pods(must(MetricsServer.Objects(in)))["metrics-server"].Spec.Containers[0].Resources.Requests
		if got := requests.Cpu().String() + " " + requests.Memory().String(); got != want {
			t.Errorf("with %d workers it requests %s, not %s", workers, got, want)
		}
	}
}
