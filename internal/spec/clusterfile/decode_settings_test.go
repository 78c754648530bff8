package clusterfile

import (
	"encoding/json"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestEveryKeyWithNoValueIsAnErrorAtItsLine(t *testing.T) {
	keys, err := Keys()
	if err != nil {
		t.Fatal(err)
	}
	var visit func(keys []Key, text, field, indent string)
	visit = func(keys []Key, text, field, indent string) {
		for _, k := range keys {
			for _, empty := range []string{"", " ~", " null", " # 2"} {
				file := text + indent + k.Name + ":" + empty + "\n\n"
				found := false
				for _, p := range problems(t, file) {
					found = found || p.Field == field+k.Name && p.Line == strings.Count(text, "\n")+1 && p.Cause == "this key has no value"
				}
				// A command needs `run` before its other keys are read.
				if !found && k.Name != "timeout" {
					t.Errorf("%q gives %v", file, problems(t, file))
				}
			}
			if k.List {
				visit(k.Keys, text+indent+k.Name+":\n"+indent+"-\n", field+k.Name+"[0].", indent+"  ")
			} else {
				visit(k.Keys, text+indent+k.Name+":\n", field+k.Name+".", indent+"  ")
			}
		}
	}
	visit(keys, "", "", "")
}

func TestMistakesInSettingsAreRefusedAtTheirLine(t *testing.T) {
	const (
		containerd1 = "version: 1.35\ncomponents: {containerd: {version: 1.6.20}}\ncontainerd: {plugins: {io.containerd.grpc.v1.cri: "
		images      = "containerd: {plugins: {io.containerd.cri.v1.images: "
	)
	for text, want := range map[string]string{
		"labels: {a: ~}":                                        "labels.a: this key has no value",
		"api: {extraArgs: {v: ~}}":                              "api.extraArgs.v: this key has no value",
		"addons: {cloudConfig: {Global: }}":                     "Global: this key has no value",
		"addons: {cloudConfig: {Global: {region: }}}":           "region: this key has no value",
		"preBootstrap: [{run: date, timeout: }]":                "timeout: this key has no value",
		"kubelet: {maxPods: }":                                  "kubelet.maxPods: this key has no value",
		"kubelet: {clusterDNS: [~]}":                            "kubelet.clusterDNS[0]: this item is empty",
		"kubelet: {maxPods: thirty}":                            `kubelet.maxPods: "thirty" is not a whole number`,
		"kubelet: {maxPods: 1.5}":                               "is not a whole number",
		"kubelet: {maxPods: 3000000000}":                        "is not a whole number in range",
		"kubelet: {maxPods: [1]}":                               "this takes one value",
		"kubelet: {maxpods: 30}":                                `kubelet.maxpods: unknown key. Did you mean "maxPods"?`,
		"kubelet: {authentication: {webhook: {cacheTTL: 30}}}":  `cacheTTL: "30" is not a duration`,
		"kubelet: {featureGates: {A: maybe}}":                   "is neither true nor false",
		"kubelet: {evictionHard: 5%}":                           "this takes keys and values",
		"kubelet: {reservedMemory: [{limits: {memory: much}}]}": "is not a quantity",
		"kubelet: [maxPods]":                                    "kubelet: this takes keys and values",
		"kubeProxy: {conntrack: {maxPercore: 0}}":               `Did you mean "maxPerCore"?`,
		"kubeProxy: {mode: nftable}":                            `Did you mean "nftables"?`,
		"kubeadm: {scheduler: {extraArgs: {v: 2}}}":             "kubeadm.scheduler.extraArgs: this takes a list. Write each item like `- {name: NAME, value: VALUE}`",
		"kubeadm: {apiserver: {}}":                              `Did you mean "apiServer"?`,
		"kubeadm: {dns: {disabled: true}}":                      "kubeadm.dns.disabled: kcl waits for CoreDNS",
		"kubeadm: {proxy: {disabled: yes}}":                     "kubeadm.proxy.disabled: kcl waits for kube-proxy",
		"containerd: {oom-score: 1}":                            `Did you mean "oom_score"?`,
		"containerd: {disabled_plugins: [cri]}":                 "cannot run pods",

		containerd1 + "{registry: {mirrors: {docker.io: {endpoint: ['https://a']}}}}}}":                      "registry.mirrors: kcl sets config_path",
		containerd1 + "{registry: {configs: {a.test: {tls: {insecure_skip_verify: true}}}}}}}":               "a.test.tls: kcl sets config_path",
		containerd1 + "{systemd_cgroup: true}}}":                                                             "obsolete",
		containerd1 + "{containerd: {default_runtime_name: nvidia}}}}":                                       `no runtime named "nvidia"`,
		images + "{registry: {mirrors: {docker.io: {endpoint: ['https://a']}}}}}}":                           "registry.mirrors: kcl sets config_path",
		images + "{max_concurrent_download: 3}}}":                                                            `Did you mean "max_concurrent_downloads"?`,
		images + "{registry: {configs: {a.test: {auth: {password: hunter1,hunter2}}}}}}}":                    "holds a comma",
		images + "{registry: {auths: {'https://me:hunter2@a.test': {}}}}}}":                                  "a URL that contains credentials",
		"containerd: {plugins: {io.containerd.grpc.v1.cri: {registry: {config_path: /a}}}}":                  "Move it to the plugin io.containerd.cri.v1.images",
		"version: 1.35\ncomponents: {containerd: {version: 1.7.28}}\n" + images + "{snapshotter: native}}}":  "Move it to the plugin io.containerd.grpc.v1.cri",
		"kubeadm: {apiServer: {extraEnvs: [{name: API_TOKEN, value: hunter1,hunter2}], certSANs: [a.test]}}": "holds a comma",
	} {
		got := problems(t, minimal+text)
		if len(got) != 1 || got[0].Line != 4+strings.Count(text, "\n") || !strings.Contains(got.Error(), want) || strings.Contains(got.Error(), "hunter") {
			t.Errorf("%s: want %q, got %v", text, want, got)
		}
	}
}

func TestSettingsAreReadAsTheTypeThatTheComponentWants(t *testing.T) {
	for text, want := range map[string]string{
		"kubelet: {maxPods: 060}":                                  `{"maxPods":60}`,
		"kubelet: {maxPods: 090, podPidsLimit: -010, port: '80'}":  `{"maxPods":90,"podPidsLimit":-10,"port":80}`,
		"kubelet: {maxPods: 1e2, podPidsLimit: 0, port: 0x10}":     `{"maxPods":100,"podPidsLimit":0,"port":16}`,
		"kubelet: {failSwapOn: no, kubeReserved: {cpu: 1}}":        `{"failSwapOn":false,"kubeReserved":{"cpu":"1"}}`,
		"kubeadm: {dns: {imageTag: 1.10, disabled: false}}":        `{"dns":{"disabled":false,"imageTag":"1.10"}}`,
		"kubeadm: {scheduler: {extraArgs: [{name: v, value: 2}]}}": `{"scheduler":{"extraArgs":[{"name":"v","value":"2"}]}}`,
		"containerd: {plugins: {own: {a: 010, b: 0o10, c: x}}}":    `{"plugins":{"own":{"a":10,"b":8,"c":"x"}}}`,

		"containerd: {plugins: {io.containerd.cri.v1.images: {registry: {config_path: '', mirrors: {a: {}}}}}}": `{"plugins":{"io.containerd.cri.v1.images":{"registry":{"config_path":"","mirrors":{"a":{}}}}}}`,
	} {
		r := resolve(t, minimal+text)
		if got, _ := json.Marshal(r.Kubelet.Over(r.Kubeadm.Over(r.Containerd))); string(got) != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestBadSettingsInTheStateBlockNeitherOperationsNorACorrectedFile(t *testing.T) {
	saved, defaults := resolve(t, minimal).Cluster, spec.Defaults()
	for _, c := range []*spec.Cluster{saved, defaults} {
		c.Kubelet, c.KubeProxy = spec.Settings{"maxPods": "thirty", "maxpods": 30}, spec.Settings{"mode": "nftable"}
		c.Kubeadm = spec.Settings{"dns": map[string]any{"disabled": true}}
		c.Containerd = spec.Settings{"plugins": map[string]any{criPlugin: map[string]any{"registry": map[string]any{}}}}
	}
	if _, err := Revise(saved, defaults, ".", func(c *spec.Cluster) { c.Workers[0].Count++ }); err != nil {
		t.Error(err)
	}
	if _, err := Resolve(defaults, nil, document(t, "c.yaml", minimal+"kubelet: {maxPods: 30}")); err != nil {
		t.Error(err)
	}
}
