package clusterfile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/cloudconf"
)

func TestCloudConfigMergesOverTheSitesKeyByKeyAndKeepsItsText(t *testing.T) {
	site := document(t, "clouds.yaml", "addons: {cloudConfig: {Global: {auth-url: 'https://inside/v3', region: one}, Networking: {public-network-name: [a, b]}}}")
	got := resolve(t, minimal+`addons:
  cloudConfig:
    global: {Region: 1.10}
    Networking: {public-network-name: 007, internal-network-name: [x, " y "]}
    LoadBalancerClass "Far Away": {subnet-id: 1e3}
`, site)
	want := cloudconf.File{
		"Global":                       {"auth-url": {"https://inside/v3"}, "region": {"1.10"}},
		"Networking":                   {"public-network-name": {"007"}, "internal-network-name": {"x", " y "}},
		`LoadBalancerClass "Far Away"`: {"subnet-id": {"1e3"}},
	}
	if diff := cmp.Diff(want, got.Addons.CloudConfig); diff != "" || got.Defaults.Addons.CloudConfig["Global"].Get("region") != "one" {
		t.Errorf("%s; defaults: %v", diff, got.Defaults.Addons.CloudConfig)
	}
}

func TestAddonMistakesHaveAPlaceAndAFixAndShowNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"cloudConfig: {LoadBalancer: {lb_method: SOURCE_IP}}":                                      `c.yaml:4:39: addons.cloudConfig.LoadBalancer.lb_method: unknown key, which the add-ons would ignore. Did you mean "lb-method"?`,
		"cloudConfig: {LoadBalancers: {}}":                                                         `Did you mean "LoadBalancer"?`,
		"cloudConfig: {LoadBalancerClass: {a: {}}}":                                                "a name in double quotes",
		"cloudConfig: {Route: {router-id: r}}":                                                     "creates no routes",
		"cloudConfig: '[Global] password=hush'":                                                    "takes the sections",
		"cloudConfig: {Global: {password: hush}}":                                                  "must not contain secrets",
		"cloudConfig: {Global: {ca-file: /etc/ca}}":                                                "pods do not have",
		"cloudConfig: {Global: {auth-url: 'https://k:5000'}}":                                      "with its version",
		"cloudConfig: {Global: {auth-url: 'http://a:hush@k/v3'}}":                                  "with its version",
		"cloudConfig: {Global: {os-endpoint-type: publicURL}}":                                     "one of: public",
		"cloudConfig: {Global: {tls-insecure: yes}}":                                               "one of: true, false",
		"cloudConfig: {Global: {region: [a, b]}}":                                                  "takes one value",
		"cloudConfig: {Global: {region: a, Region: b}}":                                            "twice",
		`cloudConfig: {Global: {region: "a\r"}}`:                                                   "carriage return",
		"cloudConfig: {LoadBalancer: {monitor-delay: 5}}":                                          "with its unit",
		"cloudConfig: {Networking: {internal-network-name: 3fa85f64-5717-4562-b3fc-2c963f66afa6}}": "name, not its ID",
		"ingress: nginx": "none, octavia",
		"ingress: octavia}\nidentity: {mode: none":     "needs a cloud credential",
		"manifests: ['https://example.org/a.yaml']":    "Download it",
		"manifests: [{from: a, content: hush}]":        "just one of",
		"manifests: [{content: a, hush}]":              "holds a comma",
		"manifests: [{kind: Secret, data: {a: hush}}]": "given as text",
	} {
		if got := problems(t, minimal+"addons: {"+text+"}").Error(); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s: want %q, got %s", text, want, got)
		}
	}
}
