package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/uuid"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// importNotes is the folder where imports into one project note their image's ID
// before they create it. Each holds a lock while it lives. A note with a free lock
// is thus proof of an import that began here and is over, which nothing in Glance
// could give: a dead upload and a slow one look alike there.
type importNotes string

func importNotesOf(home state.Home, place state.Binding) importNotes {
	sum := sha256.Sum256([]byte(place.AuthURL + "\n" + place.ProjectID + "\n" + place.Region))
	return importNotes(filepath.Join(string(home), "imports", fmt.Sprintf("%x", sum[:6])))
}

func (n importNotes) path(name string) string { return filepath.Join(string(n), name) }

// begin locks before it writes, so that a live import's note is never seen unlocked.
func (n importNotes) begin(id string) (release func(), err error) {
	lock := flock.New(n.path(id + ".lock"))
	release = func() { _ = lock.Close() } // The process's end frees it too.
	if err = os.MkdirAll(string(n), 0o700); err == nil {
		// The ID is new, so nobody else holds it.
		err = lock.Lock()
	}
	if err == nil {
		err = os.WriteFile(n.path(id), nil, 0o600)
	}
	if err != nil {
		release()
		n.forget(id)
		return nil, n.explain(err)
	}
	return release, nil
}

// forget may fail in silence: the next import finds that the note names nothing half-made.
func (n importNotes) forget(id string) {
	_ = os.Remove(n.path(id))
	_ = os.Remove(n.path(id + ".lock"))
}

// abandoned lists the IDs of imports that ended without tidying up.
func (n importNotes) abandoned() (ids []string, err error) {
	entries, err := os.ReadDir(string(n))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, n.explain(err)
	}
	for _, entry := range entries {
		if uuid.Validate(entry.Name()) != nil {
			continue
		}
		lock := flock.New(n.path(entry.Name()+".lock"), flock.SetFlag(os.O_RDONLY))
		// A lock that cannot be tried proves nothing.
		if free, _ := lock.TryRLock(); free {
			ids = append(ids, entry.Name())
		}
		_ = lock.Close()
	}
	return ids, nil
}

func (n importNotes) explain(err error) error {
	return failure.New(failure.Failed, "keep track of imports: %w", err).WithFix("Check that %s can be written, or set KCL_HOME.", n)
}
