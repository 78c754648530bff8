package state

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"example.com/kcl/internal/failure"
)

// Home is the folder that holds every cluster's state.
type Home string

// FindHome returns $KCL_HOME, or kcl's folder under the XDG data folder.
func FindHome(getenv func(string) string) (Home, error) {
	if dir := getenv("KCL_HOME"); dir != "" {
		dir, err := filepath.Abs(dir)
		return Home(dir), err
	}
	for _, variable := range []string{"XDG_DATA_HOME", "LOCALAPPDATA"} {
		if dir := getenv(variable); filepath.IsAbs(dir) {
			return Home(filepath.Join(dir, "kcl")), nil
		}
	}
	if dir := getenv("HOME"); dir != "" {
		return Home(filepath.Join(dir, ".local", "share", "kcl")), nil
	}
	return "", failure.New(failure.BadInput, "there is no home folder to keep clusters' keys in").WithFix("Set KCL_HOME.")
}

// Same reports whether two bindings name one project in one region of one cloud.
func (b Binding) Same(other Binding) bool {
	return b.AuthURL == other.AuthURL && b.ProjectID == other.ProjectID && b.Region == other.Region
}

func (b Binding) String() string {
	return fmt.Sprintf("%s (project %s, region %s, %s)", b.Entry, b.ProjectName, b.Region, b.AuthURL)
}

// placeDigits is the length of the hash that follows a name in a folder's name.
const placeDigits = 12

func folderName(name string, b Binding) string {
	place := sha256.Sum256([]byte(b.AuthURL + "\n" + b.ProjectID + "\n" + b.Region))
	return fmt.Sprintf("%s-%x", name, place[:placeDigits/2])
}

func (h Home) path(parts ...string) string {
	return filepath.Join(append([]string{string(h)}, parts...)...)
}

// Draft starts the state of a new cluster, in memory.
func (h Home) Draft(c Cluster) *Store {
	c.Format = Format
	return &Store{dir: h.path("clusters", folderName(c.Name, c.Cloud)), cluster: c, nodes: map[string]Node{}}
}

// List opens the clusters of that name, or all if it is empty. Those that
// cannot be read are in the error, and do not hide the others.
func (h Home) List(name string) ([]*Store, error) {
	entries, err := os.ReadDir(h.path("clusters"))
	if err != nil && !os.IsNotExist(err) {
		return nil, diskError("list clusters", err)
	}
	var stores []*Store
	var errs []error
	for _, entry := range entries {
		cut := strings.LastIndex(entry.Name(), "-")
		if !entry.IsDir() || cut < 0 || name != "" && entry.Name()[:cut] != name {
			continue
		}
		switch store, err := load(h.path("clusters", entry.Name())); {
		case err == nil:
			stores = append(stores, store)
		case !errors.Is(err, fs.ErrNotExist):
			errs = append(errs, err)
		}
	}
	return stores, errors.Join(errs...)
}

// Open returns the cluster of that name in that place, or nil if there is none.
func (h Home) Open(name string, b Binding) (*Store, error) {
	store, err := load(h.path("clusters", folderName(name, b)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return store, err
}

// Lock keeps other kcl processes from changing the cluster until it is closed
// or this process ends.
func (h Home) Lock(name string, b Binding) (io.Closer, error) {
	if err := os.MkdirAll(h.path("locks"), 0o700); err != nil {
		return nil, diskError("make "+string(h), err)
	}
	lock := flock.New(h.path("locks", folderName(name, b)))
	switch held, err := lock.TryLock(); {
	case err != nil:
		return nil, diskError("lock the cluster", err)
	case !held:
		return nil, failure.New(failure.Refused, "another kcl is changing cluster %s", name).
			WithFix("Wait for it to end, or stop it.")
	}
	return lock, nil
}
