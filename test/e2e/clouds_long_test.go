//go:build linux && e2e && long

package e2e

import (
	"encoding/json"
	"slices"
	"testing"

	"example.com/kcl/internal/ops/cloudtest"
)

func TestLongCloudTest(t *testing.T) {
	l := startDemoLab(t, "--profile", "kolla", "--cidr", "198.51.100.0/24")
	l.run(t, "", "ip", "route").is(t, 0, "198.51.100.")
	before := l.kcl(t, "sandbox", "resources").ok(t)
	var report cloudtest.Report
	must(0, json.Unmarshal([]byte(l.kcl(t, "cloud", "test", "--yes", "-o", "json").ok(t)), &report))
	var passed []string
	for _, stage := range report.Stages {
		if stage.Outcome == cloudtest.Passed {
			passed = append(passed, stage.Name)
		}
	}
	if want := []string{"create", "verify", "scale", "replace", "restore", "delete", "no leaks"}; !report.Passed || !slices.Equal(passed, want) {
		t.Errorf("want the stages %q to pass in %+v", want, report)
	}
	l.kcl(t, "sandbox", "resources").mustPrint(t, before)
}

// The image's default user is debian, so naming its OS as Ubuntu also stands for an image whose user was renamed.
func TestLongSubnetWithoutDNSAndARenamedUser(t *testing.T) {
	const file = "os: ubuntu\nworkers: []\n"
	c := newCluster(t, startDemoLab(t, "--profile", "no-dns,soft-delete,edited-groups"), "nodns", 1, file)
	c.create(t).is(t, 1, "network.dns")
	c.setFile(t, file+"network: {dns: [203.0.113.2]}")
	c.create(t).is(t, 0, "is ready")
	c.kcl(t, "ssh", "node-0", "--", "whoami").is(t, 0, "ubuntu")

	c.setFile(t, file+"network: {dns: [203.0.113.2, 192.0.2.53]}")
	c.kcl(t, "apply", "--yes", "-f", "spec.yaml").ok(t)
	c.kcl(t, "ssh", "node-0", "--", "resolvectl dns").is(t, 0, "203.0.113.2 192.0.2.53")
	c.deleteLeavesTheProjectAsItWas(t)
}
