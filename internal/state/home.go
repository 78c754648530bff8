package state

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/failure"
)

// Home is the directory that holds every cluster's state.
type Home string

// FindHome returns $KCL_HOME, or kcl's directory under the XDG data directory.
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
	return "", failure.New(failure.BadInput, "there is no home directory to keep clusters' keys in").WithFix("Set KCL_HOME.")
}

// Same reports whether two bindings name one project in one region of one cloud.
func (b Binding) Same(other Binding) bool {
	return b.AuthURL == other.AuthURL && b.ProjectID == other.ProjectID && b.Region == other.Region
}

func (b Binding) String() string {
	return fmt.Sprintf("%s (project %s, region %s, %s)", b.Entry, b.ProjectName, b.Region, b.AuthURL)
}

// dirName is the cluster's name followed by a hash of its binding, so that clusters of one name in several projects stay apart.
func dirName(name string, b Binding) string {
	return fmt.Sprintf("%s-%.6x", name, sha256.Sum256([]byte(b.AuthURL+"\n"+b.ProjectID+"\n"+b.Region)))
}

func (h Home) path(parts ...string) string {
	return filepath.Join(append([]string{string(h)}, parts...)...)
}

// Draft starts the state of a new cluster, in memory.
func (h Home) Draft(c Cluster) *Store {
	c.Format = Format
	return &Store{dir: h.path("clusters", dirName(c.Name, c.Cloud)), cluster: c, nodes: map[string]Node{}}
}

// List opens the clusters of that name, or all clusters if the name is empty. A cluster that
// cannot be read is reported in the error, and does not hide the others.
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

// Open returns the cluster of that name and binding, or nil if there is none.
func (h Home) Open(name string, b Binding) (*Store, error) {
	store, err := load(h.path("clusters", dirName(name, b)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return store, err
}
