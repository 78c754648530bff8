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

// markers is the directory where each import into one project leaves a marker file, named after its image's ID, before it
// creates the image. The import holds a lock while it runs, so a marker whose lock is free proves that an import started on
// this machine and has ended. Glance cannot show that: a dead upload and a slow one look the same there.
type markers string

func markersOf(home state.Home, place state.Binding) markers {
	sum := sha256.Sum256([]byte(place.AuthURL + "\n" + place.ProjectID + "\n" + place.Region))
	return markers(filepath.Join(string(home), "imports", fmt.Sprintf("%x", sum[:6])))
}

func (m markers) path(name string) string { return filepath.Join(string(m), name) }

// begin locks before it writes, so that a live import's marker is never seen unlocked.
func (m markers) begin(id string) (release func(), err error) {
	lock := flock.New(m.path(id + ".lock"))
	release = func() { _ = lock.Close() } // The process's end frees it too.
	if err = os.MkdirAll(string(m), 0o700); err == nil {
		// The ID is new, so nobody else holds it.
		err = lock.Lock()
	}
	if err == nil {
		err = os.WriteFile(m.path(id), nil, 0o600)
	}
	if err != nil {
		release()
		m.forget(id)
		return nil, m.explain(err)
	}
	return release, nil
}

// forget ignores errors: the next import finds that the marker names nothing incomplete.
func (m markers) forget(id string) {
	_ = os.Remove(m.path(id))
	_ = os.Remove(m.path(id + ".lock"))
}

// abandoned lists the IDs of imports that ended without cleaning up.
func (m markers) abandoned() (ids []string, err error) {
	entries, err := os.ReadDir(string(m))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, m.explain(err)
	}
	for _, entry := range entries {
		if uuid.Validate(entry.Name()) != nil {
			continue
		}
		lock := flock.New(m.path(entry.Name()+".lock"), flock.SetFlag(os.O_RDONLY))
		// A lock that cannot be tried proves nothing.
		if free, _ := lock.TryRLock(); free {
			ids = append(ids, entry.Name())
		}
		_ = lock.Close()
	}
	return ids, nil
}

func (m markers) explain(err error) error {
	return failure.New(failure.Failed, "keep track of imports: %w", err).WithFix("Check that %s can be written, or set KCL_HOME.", m)
}
