package clusterfile

import (
	"time"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/vault"
)

const (
	shortestSnapshotInterval = time.Minute
	longestSnapshotInterval  = 30 * 24 * time.Hour
	mostSnapshotsKept        = 1000
)

func checkBackup(r *report, c *spec.Cluster) {
	b := c.Backup
	if interval, err := time.ParseDuration(b.Every); b.Every != "" && (err != nil || interval < shortestSnapshotInterval || interval > longestSnapshotInterval) {
		r.add("backup.every", "Write a duration like 30m or 12h. To take no snapshots, set backup.disabled.", "%q is not a time from 1m to 720h", b.Every)
	}
	for field, count := range map[string]int{"backup.keep": b.Kept(), "backup.objectStorage.keep": b.ObjectStorage.Kept()} {
		if count < 1 || count > mostSnapshotsKept {
			r.add(field, "Write a number like 8.", "%d is not from 1 to %d", count, mostSnapshotsKept)
		}
	}
	checkObjectStorage(r, b.ObjectStorage)
	if b.Copies() {
		checkRelease(r, "components.age", c.Components.AgeRelease(), "1.0.0")
		checkHTTPSUnlessPinned(r, c.Mirrors, "age", "age", c.Components.AgeRelease().Source)
	}
}

func checkObjectStorage(r *report, o spec.ObjectStorage) {
	const field = "backup.objectStorage."
	r.url(field+"endpoint", o.Endpoint)
	if o.Endpoint != "" && !matches(`https?://[^/?#]+/?`, o.Endpoint) {
		r.add(field+"endpoint", "Write a URL like https://swift.internal:8080.", "this takes a scheme and a host, with no path")
	}
	switch {
	case o.Container == "" && (o.Recipients != nil || o.Keep != nil):
		r.add(field+"container", "Name the container that the copies go to.", "no container is named")
	case o.Container != "" && !matches(`[A-Za-z0-9][A-Za-z0-9._-]{0,127}`, o.Container):
		r.add(field+"container", "Use up to 128 letters, digits, dots, dashes and underscores.", "%q is not a name that kcl accepts", o.Container)
	case o.Container != "" && len(o.Recipients) == 0:
		r.add(field+"recipients", "List the age or SSH public keys that may decrypt the copies.", "a snapshot holds every Secret, so kcl does not copy one off a node unencrypted")
	}
	if len(o.Recipients) > 0 {
		if err := vault.CheckRecipients(o.Recipients); err != nil {
			r.add(field+"recipients", "List age public keys (age1...), or SSH ones (ssh-ed25519 or ssh-rsa).", "%v", err)
		}
	}
}
