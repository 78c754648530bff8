package clusterfile

import (
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestMistakesInTheKeysOfASharedClusterAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"firewall: [{port: 80}]":                                                                     "does not say which sources it allows",
		"firewall: [{port: 90-80, from: 0.0.0.0/0}]":                                                 "neither a port nor a range",
		"firewall: [{port: 8, protocol: icmp, from: 0.0.0.0/0}]":                                     "ICMP has no ports",
		"volumes: [{name: a, size: 0}]":                                                              "at least 1 GB",
		"volumes: [{name: a, size: 1, mount: /etc}]":                                                 "would hide files",
		"volumes: [{name: a, size: 1, mount: '/srv/$(x)'}]":                                          "not a plain absolute path",
		"volumes: [{name: a, size: 1, mount: /var/lib/etcd}]":                                        "only the control plane runs etcd",
		"volumes: [{name: a, size: 1, mount: /a}, {name: b, size: 1, mount: /a/b}]":                  "overlap",
		"metadata: {kcl-id: x}":                                                                      "kcl uses this key itself",
		"tags: ['a,b']":                                                                              "Nova does not accept",
		"registries: [{host: 'https://r.example.org'}]":                                              "not the host of a registry",
		"registries: [{host: r.example.org, user: a}]":                                               "just one of passwordFile and passwordEnv",
		"registries: [{host: r.example.org, password: a}]":                                           "unknown key",
		"registries: [{host: docker.io, mirrors: ['http://m']}, {host: m, user: a, passwordEnv: B}]": "in plain text",
		"addons: {charts: [{name: a, chart: a, repo: 'https://charts.example.org'}]}":                "version",
		"api: {oidc: {issuerURL: 'http://login.example.org', clientID: a}}":                          "https",
	} {
		doc, err := Parse("f", strings.NewReader("name: demo\nimage: debian-12\nflavor: m1.medium\n"+keys))
		if err == nil {
			_, err = Resolve(spec.Defaults(), nil, doc)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q in %v", keys, want, err)
		}
	}
}
