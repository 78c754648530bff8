package cli

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/state"
)

func TestForeignRulesAreKeptAndListedAndOneThatDefeatsAllowedCIDRsIsAFinding(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	file := minimal + plainCluster + "access: {allowedCIDRs: [192.0.2.0/24], bastion: " + w.deadEndBastion() + "}\n"
	w.create(file).is(t, 0)
	w.editRecord(func(c *state.Cluster) { c.Milestones[state.CreateFinished] = true })
	e := w.editor()
	examine := func(want doctor.Outcome, texts ...string) {
		t.Helper()
		var report doctor.Report
		w.check(json.NewDecoder(strings.NewReader(w.kcl("doctor", "-o", "json").stdout)).Decode(&report))
		at := slices.IndexFunc(report.Checks, func(r doctor.Result) bool { return r.Check == "foreign-rules" })
		if at < 0 || report.Checks[at].Outcome != want {
			t.Fatalf("want the check of foreign rules to be %s: %+v", want, report.Checks)
		}
		check := report.Checks[at]
		result{stdout: strings.Join(append(check.Evidence, check.Detail, check.Fix), "\n")}.is(t, 0, texts...)
	}
	open := func(group string, first, last int) string {
		return e.add("security_group_rule", fields{
			"security_group_id": group, "direction": "ingress", "protocol": "tcp", "port_range_min": first, "port_range_max": last, "remote_ip_prefix": "0.0.0.0/0",
		})
	}
	web := open(e.ids["security_group demo-nodes"], 443, 443)
	examine(doctor.OK, web, "tcp 443 from 0.0.0.0/0")

	wide := open(e.ids["security_group demo-nodes"], 1, 65535)
	theirs, port := e.add("security_group", fields{"name": "ssh-for-all"}), e.ids["port demo-node-1"]
	open(theirs, 22, 22)
	e.set("port", port, fields{"security_groups": []string{e.ids["security_group demo-nodes"], theirs}})
	fixes := []string{"`openstack security group rule delete " + wide + "`", "`openstack port unset --security-group " + theirs + " " + port + "`"}
	examine(doctor.Finding, append(fixes, web)...)
	runWith(Process{Args: []string{"apply", "-f", "-", "--dry-run"}, Stdin: strings.NewReader(file)}, w.env).is(t, 0, append(fixes, web)...)
	w.kcl("repair", "--dry-run", "--max-down", "1").is(t, 0, append(fixes, web)...)

	wiring := e.wiring()
	if w.create(file).is(t, 0); !slices.Equal(wiring, e.wiring()) {
		t.Errorf("a foreign rule or group was not kept: had %q, have %q", wiring, e.wiring())
	}
	e.remove("security_group_rule", wide)
	e.set("port", port, fields{"security_groups": []string{e.ids["security_group demo-nodes"]}})
	examine(doctor.OK, web)
}
