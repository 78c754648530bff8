package preflight

import (
	"net/netip"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func cidrs(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func TestLostProtections(t *testing.T) {
	office := spec.Access{AllowedCIDRs: cidrs("192.0.2.0/24"), SSHKeys: []string{"a", "b"}}
	for name, c := range map[string]struct {
		edit func(*spec.Cluster)
		want string
	}{
		"nothing":              {func(*spec.Cluster) {}, ""},
		"no deletion guard":    {func(c *spec.Cluster) { c.DeletionProtection = false }, "deletionProtection"},
		"no CIDRs":             {func(c *spec.Cluster) { c.Access.AllowedCIDRs = nil }, "access.allowedCIDRs"},
		"everyone":             {func(c *spec.Cluster) { c.Access.AllowedCIDRs = cidrs("192.0.2.0/24", "0.0.0.0/0") }, "access.allowedCIDRs"},
		"everyone, in halves":  {func(c *spec.Cluster) { c.Access.AllowedCIDRs = cidrs("0.0.0.0/1", "128.0.0.0/1") }, "access.allowedCIDRs"},
		"one half, twice over": {func(c *spec.Cluster) { c.Access.AllowedCIDRs = cidrs("0.0.0.0/1", "0.0.0.0/2", "64.0.0.0/2") }, ""},
		"one key fewer":        {func(c *spec.Cluster) { c.Access.SSHKeys = []string{"b"} }, ""},
		"no key":               {func(c *spec.Cluster) { c.Access.SSHKeys = nil }, "access.sshKeys"},
	} {
		saved := spec.Cluster{DeletionProtection: true, Access: office}
		wanted := saved
		c.edit(&wanted)
		got := ""
		for _, lost := range lostProtections(&saved, &wanted) {
			got += lost.Subject
		}
		if got != c.want {
			t.Errorf("%s: want %q, got %q", name, c.want, got)
		}
	}
	if lost := lostProtections(&spec.Cluster{}, &spec.Cluster{}); lost != nil {
		t.Errorf("a cluster that never had them loses %v", lost)
	}
}

func TestTurningAProtectionOffIsDestructive(t *testing.T) {
	enforcing := spec.Security{PodSecurity: spec.PodSecurityRestricted}
	for _, c := range []struct {
		from, to spec.Security
		want     string
	}{
		{spec.Defaults().Security, spec.Security{}, "encryptSecrets audit restrictAnonymous verifyKubelets harden"},
		{spec.Security{}, spec.Defaults().Security, ""},
		{enforcing, spec.Security{PodSecurity: spec.PodSecurityBaseline}, "podSecurity"},
		{spec.Security{PodSecurity: spec.PodSecurityBaseline}, enforcing, ""},
	} {
		var keys []string
		for _, lost := range lostProtections(&spec.Cluster{Security: c.from}, &spec.Cluster{Security: c.to}) {
			keys = append(keys, strings.TrimPrefix(lost.Subject, "security."))
		}
		if strings.Join(keys, " ") != c.want {
			t.Errorf("from %+v to %+v loses %q", c.from, c.to, keys)
		}
	}
}
