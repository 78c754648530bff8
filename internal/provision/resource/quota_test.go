package resource

import (
	"testing"

	"example.com/kcl/internal/spec"
)

func TestANodeThatWasReplacedNeedsNoQuota(t *testing.T) {
	file := spec.Defaults()
	file.Workers = []spec.Pool{{Name: "default", Count: 1}}
	owned := Resources{{Kind: KindServer, node: "node-0"}, {Kind: KindServer, node: "node-2"}}
	for servers, want := range []int{2, 1, 0} {
		needed := map[string]int{}
		if (Layout{Cluster: file}).serverNeeds(needed, owned[:servers]); needed[QuotaServers] != want {
			t.Errorf("with %d servers, %d more are needed", servers, needed[QuotaServers])
		}
	}
}
