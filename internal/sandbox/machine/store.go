//go:build linux

package machine

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"example.com/kcl/internal/sandbox/machine/cgroup"
	"example.com/kcl/internal/sandbox/machine/fabric"
)

const (
	claimFile   = "machines.json"
	claimPrefix = "kcl-sandbox-"
	// lockTimeout gives a process that was just killed the time to die.
	lockTimeout = 2 * time.Second
)

// store is a Host's directory, locked against other Hosts.
type store struct {
	dir  string
	lock *flock.Flock
}

// claim is the proof of what a Host owns. It is saved before any of that is made.
type claim struct {
	// Name is random. It labels the host's link, and names the cgroup and the directory of disks.
	Name   string       `json:"name"`
	Cgroup cgroup.Group `json:"cgroup"`
}

// Clean removes what a Host that was killed left behind: processes, cgroups,
// the link and the disks. Mounts end with the processes. It refuses while the
// Host is alive, and leaves all other files in the directory.
func Clean(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, claimFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	s, err := openStore(dir)
	if err != nil {
		return err
	}
	return errors.Join(s.sweep(), s.close())
}

func openStore(dir string) (*store, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, fmt.Errorf("find the directory of the sandbox's servers: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	// Locking the directory itself leaves no file behind.
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("a running sandbox uses %s; stop it with `kcl sandbox down`", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the directory of the sandbox's servers: %w", err)
	}
	return &store{dir: dir, lock: lock}, nil
}

func (s *store) close() error { return s.lock.Unlock() }

// stake saves a new claim.
func (s *store) stake(cgroups cgroup.Table) (claim, error) {
	name := claimPrefix + strings.ToLower(rand.Text()[:12])
	c := claim{Name: name, Cgroup: cgroups.Place(name)}
	if err := writeJSON(filepath.Join(s.dir, claimFile), c); err != nil {
		return claim{}, fmt.Errorf("record what the sandbox owns: %w", err)
	}
	return c, nil
}

// sweep removes all that the saved claim covers, and then the claim.
func (s *store) sweep() error {
	path := filepath.Join(s.dir, claimFile)
	c, err := readClaim(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot tell what the sandbox owns: %w; run as root, or if the file is damaged, "+
			"remove it and the directories named %s* beside it and under %s", err, claimPrefix, cgroup.Root)
	}
	if err := errors.Join(c.Cgroup.Remove(), fabric.RemoveHostLink(c.Name)); err != nil {
		return err
	}
	if err := os.RemoveAll(c.disks(s.dir)); err != nil {
		return fmt.Errorf("remove the servers' disks: %w", err)
	}
	return os.Remove(path)
}

// readClaim accepts only a claim that names nothing but a sandbox's own things.
func readClaim(path string) (claim, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return claim{}, err
	}
	var c claim
	if err := json.Unmarshal(text, &c); err != nil {
		return claim{}, fmt.Errorf("%s: %w", path, err)
	}
	if !strings.HasPrefix(c.Name, claimPrefix) || !isPlainName(c.Name) {
		return claim{}, fmt.Errorf("%s: %q is not a sandbox's name", path, c.Name)
	}
	for _, dir := range c.Cgroup {
		if filepath.Base(dir) != c.Name || !strings.HasPrefix(filepath.Clean(dir), cgroup.Root+"/") {
			return claim{}, fmt.Errorf("%s: %s is not this sandbox's cgroup", path, dir)
		}
	}
	return c, nil
}

// disks is the directory that holds a directory per server.
func (c claim) disks(dir string) string { return filepath.Join(dir, c.Name) }

func isPlainName(name string) bool {
	return filepath.IsLocal(name) && name != "." && name == filepath.Base(name)
}

// realPath is absolute and free of symbolic links, so it also holds from inside a server's mounts.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// writeJSON replaces a file atomically.
func writeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
