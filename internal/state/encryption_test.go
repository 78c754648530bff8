package state

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestADamagedEncryptionKeyIsNamedAndNotShown(t *testing.T) {
	for text, want := range map[string]string{
		`{"keys": [{"name": "a", "secret": "c2hvcnQ="}]}`: "encryption.keys[0]",
		`{"active": "gone"}`:                              "active key gone",
	} {
		var e Encryption
		if err := json.Unmarshal([]byte(text), &e); err != nil {
			t.Fatal(err)
		}
		if err := e.check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "c2hvcnQ") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
