package clusterfile

import (
	"fmt"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestADiffMatchesByNameAndShowsNoSecret(t *testing.T) {
	for _, c := range [][3]string{
		{"", "", ""},
		{"labels: {}\nzones: []\nkubelet: {}", "", ""},
		{"", "version: 1.33.4\ndeletionProtection: true\naddons: {cinderCSI: false}", "version: " + spec.Defaults().Version + " > 1.33.4; deletionProtection:  > true; addons.cinderCSI:  > false"},
		{
			"workers: [{name: a, count: 1}, {name: gpu, count: 1}]", "workers: [{name: gpu, count: 0, labels: {k: ''}}, {name: b, flavor: big}]",
			`workers.gpu.count: 1 > 0; workers.gpu.labels.k:  > ""; workers.a.count: 1 > ; workers.b.count:  > 2; workers.b.flavor:  > big`,
		},
		{
			"access: {allowedCIDRs: [192.0.2.0/24, 198.51.100.0/24]}", "access: {allowedCIDRs: [198.51.100.0/24, 203.0.113.0/24]}",
			"access.allowedCIDRs: 192.0.2.0/24 > ; access.allowedCIDRs:  > 203.0.113.0/24",
		},
		{"zones: [a]\nworkers: [{name: p, zones: []}]", "zones: [a]\nworkers: [{name: p}]", "workers.p.zones: [] > "},
		{
			"addons: {storageClasses: [{name: fast, type: ssd}]}", "addons: {storageClasses: [{name: fast, type: nvme}, {name: slow}]}",
			"addons.storageClasses.fast.type: ssd > nvme; addons.storageClasses:  > slow",
		},
		{"zones: [a, b]", "zones: [b, a]", "zones: (one order) > (another)"},
		{
			"files: [{path: /a, content: hunter1}]", "files: [{path: /a, content: hunter2, mode: '0600'}, {path: /b, content: hunter3}]",
			"files./a.content: 1 line > 1 line; files./a.mode: 0644 > 0600; files:  > /b",
		},
		{"preBootstrap: [hunter1, hunter2]", "preBootstrap: [hunter2, hunter3]", "preBootstrap: command 1 > ; preBootstrap:  > command 2"},
		{
			"units: [{name: u.service, dropIns: [{name: d.conf, content: hunter1}]}]", "units: [{name: u.service, dropIns: [{name: d.conf, content: hunter2}]}]",
			"units.u.service.dropIns.d.conf.content: 1 line > 1 line",
		},
		{"", "addons: {manifests: [a.yaml, {content: hunter1}]}", "addons.manifests:  > a.yaml; addons.manifests:  > manifest 2"},
		{
			"kubelet: {maxPods: 1}\ncontainerd: {plugins: {a: {token: hunter1}}}",
			"api: {extraArgs: {token: hunter2, v: 2}}\nkubelet: {maxPods: 2}\ncontainerd: {plugins: {a: [b], c: {}}}",
			`api.extraArgs.token:  > (not shown); api.extraArgs.v:  > 2; kubelet.maxPods: 1 > 2; ` +
				`containerd.plugins.a: {"token":"(not shown)"} > ["b"]; containerd.plugins.c:  > {}`,
		},
	} {
		var lines []string
		for _, d := range Diff(resolve(t, minimal+c[0]).Cluster, resolve(t, minimal+c[1]).Cluster) {
			lines = append(lines, fmt.Sprintf("%s: %s > %s", d.Field, d.Old, d.New))
		}
		if got := strings.Join(lines, "; "); got != c[2] {
			t.Errorf("got  %s\nwant %s", got, c[2])
		}
	}
}
