//go:build linux && e2e

package e2e

import (
	"strings"
	"testing"
)

func (c *cluster) idleApplyAsksLittle(t *testing.T) {
	c.write(t, "same.yaml", c.kcl(t, "config").ok(t))
	r := c.kcl(t, "apply", "--yes", "--debug", "-f", "same.yaml")
	r.is(t, 0, "Nothing to change")
	for node, most := range map[string]int{"node-0": 9, "node-1": 4} {
		if commands := strings.Count(r.stderr, "msg=ssh node="+node+" "); commands == 0 || commands > most {
			t.Errorf("%s got %d commands, and should get up to %d:\n%s", node, commands, most, r.stderr)
		}
	}
}

func (c *cluster) trustStoreIsDebians(t *testing.T) {
	const store = "cd /etc/ssl/certs && sha256sum ca-certificates.crt && find . -type l -printf '%p %l\\n' | sort"
	c.ssh(t, 1, "journalctl -q -u kcl-prepare | grep -c 'Updating certificates' || true").mustPrint(t, "0")
	before := c.ssh(t, 1, store).ok(t)
	c.ssh(t, 1, "update-ca-certificates --fresh").ok(t)
	if after := c.ssh(t, 1, store).ok(t); after != before || !strings.Contains(before, "kcl-mirrors.pem") {
		t.Errorf("kcl made\n%s\nand Debian's program\n%s", before, after)
	}
}
