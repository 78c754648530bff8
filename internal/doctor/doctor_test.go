package doctor

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestOneFaultGivesOneFinding(t *testing.T) {
	passes := func(context.Context) (string, error) { return "fine", nil }
	fails := func(context.Context) (string, error) { return "", errors.New("broken") }
	suite := Suite{Fix: "Fix it."}
	root := suite.Add("root", fails)
	needy := suite.Add("needy", passes).Needs(root)
	suite.Add("symptom", fails).Follows(needy)
	unharmed := suite.Add("unharmed", passes).Follows(root)
	suite.Add("other", fails).Follows(unharmed).After(root)
	want := Report{Findings: 2, Checks: []Result{
		{Check: "root", Outcome: Finding, Detail: "broken", Fix: "Fix it."},
		{Check: "needy", Outcome: Skipped, Because: "root"},
		{Check: "symptom", Outcome: Skipped, Because: "root", Detail: "broken"},
		{Check: "unharmed", Outcome: OK, Detail: "fine"},
		{Check: "other", Outcome: Finding, Detail: "broken", Fix: "Fix it."},
	}}
	if diff := cmp.Diff(want, suite.Run(t.Context())); diff != "" {
		t.Error(diff)
	}
}

// Later lines override these, but for disks, which add up.
const healthy = `Welcome!
disk / 4096 1000 500 450 0 0
nic eth0 1450
tunnel 1400
pods 1400
variable FLANNEL_ETCD_ENDPOINTS="https://10.0.0.5:2379"
variable FLANNEL_ETCD_PREFIX="/p"
`

func TestHostChecks(t *testing.T) {
	for change, want := range map[string]string{
		"":                                      "",
		"disk /var/log 4096 100 16 16 100 11":   "",
		"disk /var/log 4096 100 15 15 100 11":   "/var/log on n is full",
		"disk /var/log 4096 100 14 9 100 50":    "/var/log on n is full",
		"disk /var/log 4096 100 90 90 100 0":    "/var/log on n is full",
		"nic eth0 1500\ntunnel 1450":            "eth0 on n has the MTU 1500 instead of 1450",
		"nic eth0 1400":                         "eth0 on n has the MTU 1400 instead of 1450",
		"nic eth0 1400\ntunnel 1350\npods 1350": "",
		"tunnel 1450":                           "flannel.1 on n has the MTU 1450 instead of 1400",
		"pods 1450":                             "containers on n get the MTU 1450",
		`variable FLANNEL_ETCD_ENDPOINTS=" "`:   "FLANNEL_ETCD_ENDPOINTS is empty",
		"variable FLANNEL_ETCD_PREFIX=\nvariable FLANNEL_ETCD_KEY=/old": "",
	} {
		v := parseHost("n", healthy+change)
		_, diskErr := v.Disks()
		_, mtuErr := v.MTU(1450, true)
		_, variableErr := v.FlannelVariables()
		if err := errors.Join(diskErr, mtuErr, variableErr); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", change, err, want)
		}
	}
}

func TestMTUWithoutATunnel(t *testing.T) {
	for facts, fits := range map[string]bool{"nic eth0 1450\npods 1450": true, "nic eth0 1450\npods 1500": false, "nic eth0 1400\npods 1450": false} {
		if _, err := parseHost("n", facts).MTU(1450, false); (err == nil) != fits {
			t.Errorf("%q: got %v", facts, err)
		}
	}
}

func TestClocksNameOnlyTheNodesThatAreOff(t *testing.T) {
	_, err := Clocks([]*Host{{Node: "a", Ahead: maxSkew}, nil, {Node: "c", Ahead: -time.Minute}})
	if err == nil || !strings.Contains(err.Error(), "1 of 2 nodes") {
		t.Errorf("got %v", err)
	}
}
