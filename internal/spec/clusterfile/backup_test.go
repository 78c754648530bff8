package clusterfile

import (
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/spec"
)

const someRecipient = "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"

func TestEachBackupMistakeGivesOneProblemAtItsField(t *testing.T) {
	const copies = "backup: {objectStorage: {container: c, recipients: [" + someRecipient + "]}}\n"
	for text, field := range map[string]string{
		"backup: {every: 5}":                                      "backup.every",
		"backup: {every: 10s}":                                    "backup.every",
		"backup: {keep: 0}":                                       "backup.keep",
		"backup: {keep: many}":                                    "backup.keep",
		"backup: {objectStorage: {container: c}}":                 "backup.objectStorage.recipients",
		"backup: {objectStorage: {keep: 3}}":                      "backup.objectStorage.container",
		"backup: {objectStorage: {endpoint: 'https://swift/v1'}}": "backup.objectStorage.endpoint",
		"backup: {objectStorage: {container: a/b, recipients: [" + someRecipient + "]}}": "backup.objectStorage.container",
		"backup: {objectStorage: {container: c, recipients: [AGE-SECRET-KEY-1OOPS]}}":    "backup.objectStorage.recipients",
		copies + "components: {age: {url: 'http://example.org/age.tar.gz'}}":             "components.age.url",
		"engine: swarm\nbackup: {keep: 3}":                                               "backup",
	} {
		found := problems(t, minimal+text)
		if len(found) != 1 || found[0].Field != field || strings.Contains(found[0].String(), "OOPS") {
			t.Errorf("%s: %v", text, found)
		}
	}
}

func TestAClusterThatIsOlderThanTheKeyTakesSnapshots(t *testing.T) {
	var old spec.Backup
	if old.Disabled || old.Interval() != 6*time.Hour || old.Kept() != 8 || old.Copies() {
		t.Errorf("every %s, keeping %d", old.Interval(), old.Kept())
	}
	if b := resolve(t, minimal+"backup: {every: 90m, keep: 3}").Backup; b.Interval() != 90*time.Minute || b.Kept() != 3 {
		t.Errorf("got %+v", b)
	}
}
