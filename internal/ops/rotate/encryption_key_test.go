package rotate

import (
	"strings"
	"testing"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/testkit/fixture"
)

const ownEncryption = "api: {extraArgs: {encryption-provider-config: /etc/own/keys.yaml}}"

func TestNoKeyIsMadeWhereKclDoesNotEncrypt(t *testing.T) {
	for file, refusal := range map[string]string{ownEncryption: "your own", "security: {encryptSecrets: false}": "does not encrypt", "engine: swarm": "is a swarm"} {
		record := fixture.FinishedCluster(t, file)[0].State.Cluster()
		if err := refuseWithoutEncryption(record); len(record.Encryption.Keys) > 0 || encryption.IsDue(record) || err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: %d keys, and a rotation gives %v", file, len(record.Encryption.Keys), err)
		}
	}
}
