// Package helm installs, upgrades and removes the cluster file's Helm releases, by running the user's own helm.
// It reads the state of a release from the cluster, so that a plan needs no helm.
package helm

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// ownDescription starts the description of each revision that kcl makes.
const ownDescription = "Applied by kcl"

// Chart is an item of addons.charts that is ready to be installed.
type Chart struct {
	spec.Chart
	// source is what helm is given for the chart.
	source string
	// description is that of a release that is as the file says. Any upgrade or rollback by hand gives a release another.
	description string
}

// NewChart takes the chart's path on this machine, if it is a local one, and otherwise the text in the cluster file.
func NewChart(wanted spec.Chart, source string) (_ Chart, err error) {
	digest, identity := sha256.New(), wanted
	if wanted.IsLocal() {
		if source, err = filepath.Abs(source); err != nil {
			return Chart{}, err
		}
		if identity.Chart, err = "", hashLocal(digest, source); err != nil {
			return Chart{}, fmt.Errorf("the chart cannot be read: %w", err)
		}
	}
	err = json.NewEncoder(digest).Encode(identity)
	return Chart{Chart: wanted, source: source, description: fmt.Sprintf("%s (%.8x)", ownDescription, digest.Sum(nil))}, err
}

// ReleaseOf identifies the release of a chart.
func ReleaseOf(chart spec.Chart) state.Release {
	return state.Release{Namespace: chart.InNamespace(), Name: chart.Name}
}

// hashLocal writes a chart's archive, or the names and contents of its directory's files, to the hash.
func hashLocal(hash io.Writer, path string) error {
	if info, err := os.Stat(path); err != nil {
		return err
	} else if !info.IsDir() {
		return hashFile(hash, os.DirFS(filepath.Dir(path)), filepath.Base(path))
	}
	dir := os.DirFS(path)
	if _, err := fs.Stat(dir, "Chart.yaml"); err != nil {
		return errors.New(path + " has no Chart.yaml")
	}
	return hashDir(hash, dir, ".")
}

// hashDir follows symbolic links, as helm does. It leaves out hidden files, such as those of Git and of editors.
func hashDir(hash io.Writer, dir fs.FS, parent string) error {
	entries, err := fs.ReadDir(dir, parent)
	for _, entry := range entries {
		name := filepath.ToSlash(filepath.Join(parent, entry.Name()))
		if entry.Name()[0] == '.' && entry.Name() != ".helmignore" {
			continue
		}
		info, err := fs.Stat(dir, name)
		switch fmt.Fprintln(hash, name); {
		case err != nil:
		case info.IsDir():
			err = hashDir(hash, dir, name)
		default:
			err = hashFile(hash, dir, name)
		}
		if err != nil {
			return err
		}
	}
	return err
}

func hashFile(hash io.Writer, dir fs.FS, name string) error {
	// Opening a pipe would wait for its writer.
	if info, err := fs.Stat(dir, name); err != nil || !info.Mode().IsRegular() {
		return errors.Join(err, errors.New(name+" is not a regular file"))
	}
	content, err := fs.ReadFile(dir, name)
	fmt.Fprintf(hash, "%x\n", sha256.Sum256(content))
	return err
}
