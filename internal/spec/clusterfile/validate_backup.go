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

func (v *validator) backup() {
	if v.Swarm() {
		drop(v, "backup", &v.Backup, "Remove it: kcl takes snapshots of Kubernetes clusters only.")
		return
	}
	b := v.Backup
	if interval, err := time.ParseDuration(b.Every); b.Every != "" && (err != nil || interval < shortestSnapshotInterval || interval > longestSnapshotInterval) {
		v.report("backup.every", "Write one like 30m or 12h. To take no snapshots, set backup.disabled.", "%q is not a time from 1m to 720h", b.Every)
	}
	for field, count := range map[string]int{"backup.keep": b.Kept(), "backup.objectStorage.keep": b.ObjectStorage.Kept()} {
		if count < 1 || count > mostSnapshotsKept {
			v.report(field, "Write one like 8.", "%d is not from 1 to %d", count, mostSnapshotsKept)
		}
	}
	v.objectStorage(b.ObjectStorage)
	if b.Copies() {
		v.age()
	}
}

func (v *validator) objectStorage(o spec.ObjectStorage) {
	const field = "backup.objectStorage."
	v.url(field+"endpoint", o.Endpoint)
	if o.Endpoint != "" && !matches(`https?://[^/?#]+/?`, o.Endpoint) {
		v.report(field+"endpoint", "Write one like https://swift.internal:8080.", "this takes a scheme and a host, with no path")
	}
	switch {
	case o.Container == "" && (o.Recipients != nil || o.Keep != nil):
		v.report(field+"container", "Name the container that the copies go to.", "no container is named")
	case o.Container != "" && !matches(`[A-Za-z0-9][A-Za-z0-9._-]{0,127}`, o.Container):
		v.report(field+"container", "Use up to 128 letters, digits, dots, dashes and underscores.", "%q is not a name that kcl accepts", o.Container)
	case o.Container != "" && len(o.Recipients) == 0:
		v.report(field+"recipients", "List the age or SSH public keys that may open the copies.", "a snapshot holds every Secret, so none leaves a node unencrypted")
	}
	if len(o.Recipients) > 0 {
		if err := vault.CheckRecipients(o.Recipients); err != nil {
			v.report(field+"recipients", "List age public keys (age1...), or SSH ones (ssh-ed25519 or ssh-rsa).", "%v", err)
		}
	}
}

// age holds the download to HTTPS, because no checksum is published for it.
func (v *validator) age() {
	age := v.Components.AgeRelease()
	v.release("components.age", age, "1.0.0")
	v.httpsUnlessPinned("age", "age", age.Source)
}
