package logs

import (
	"strings"
	"testing"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/testkit/fixture"
)

func TestOnlyNodesWithAnAuditLogAreRead(t *testing.T) {
	for _, c := range []struct {
		file  string
		named bool
		want  string
	}{
		{"", false, "node-0 node-1 node-2"},
		{"", true, "node-3 is a worker"},
		{"security: {audit: false}", false, "keeps no audit log"},
		{"engine: swarm", false, "is a swarm"},
	} {
		found, err := audited(fixture.FinishedCluster(t, c.file), c.named)
		if got := strings.Join(inventory.Names(found), " "); got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v gave %q and %v", c, got, err)
		}
	}
}
