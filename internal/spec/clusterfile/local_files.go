package clusterfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/spec"
)

// MaxLocalFile is the largest file that `from` may name.
const MaxLocalFile = 64 << 20

// ReadLocal returns the content of the local file that f names.
func (r *Resolved) ReadLocal(f spec.File, getenv func(string) string) (string, error) {
	return r.ReadFileOf(f.Field+".from", f.From, getenv)
}

// ReadFileOf returns the content of the local file that a field names.
func (r *Resolved) ReadFileOf(field, name string, getenv func(string) string) (string, error) {
	path, err := r.Locate(field, name, getenv)
	if err != nil {
		return "", err
	}
	return readNamed(path)
}

// Locate returns the path on this machine that a field names. A relative path starts at the directory of the document that holds it.
func (r *Resolved) Locate(field, name string, getenv func(string) string) (string, error) {
	switch at, written := r.positions[field]; {
	case homedir.HasTilde(name):
		return homedir.Expand(getenv, name), nil
	case filepath.IsAbs(filepath.FromSlash(name)):
		return filepath.FromSlash(name), nil
	case r.directory != "":
		return filepath.Join(r.directory, filepath.FromSlash(name)), nil
	case written:
		return filepath.Join(filepath.Dir(at.File), filepath.FromSlash(name)), nil
	}
	return "", fmt.Errorf("%s is from the site's defaults of an earlier run: %w", name, fs.ErrNotExist)
}

// ManifestText is the text of a manifest, or of one file in a manifest's directory.
type ManifestText struct {
	// Name is the path as the cluster file would write it. It is empty for text that is in the cluster file.
	Name, Text string
}

// ReadManifest returns the text of the i-th of addons.manifests. Of a directory it reads what `kubectl apply -f` does:
// the YAML and JSON files in it, in the order of their names, and no subdirectory.
func (r *Resolved) ReadManifest(i int, getenv func(string) string) (texts []ManifestText, err error) {
	m := r.Addons.Manifests[i]
	if m.From == "" {
		return []ManifestText{{Text: m.Content}}, nil
	}
	location, err := r.Locate(spec.ManifestField(i)+".from", m.From, getenv)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(location); err != nil || !info.IsDir() {
		text, err := readNamed(location)
		return []ManifestText{{Name: m.From, Text: text}}, err
	}
	entries, err := os.ReadDir(location)
	if err != nil {
		return nil, unreadable(location, err)
	}
	for _, entry := range entries {
		// Editors and macOS leave hidden files with these extensions.
		if entry.IsDir() || !matches(`(?is)[^.].*\.(ya?ml|json)`, entry.Name()) {
			continue
		}
		text, err := readNamed(filepath.Join(location, entry.Name()))
		if err != nil {
			return nil, err
		}
		texts = append(texts, ManifestText{Name: strings.TrimRight(m.From, `/\`) + "/" + entry.Name(), Text: text})
	}
	if len(texts) == 0 {
		return nil, fmt.Errorf("the directory %s holds no .yaml, .yml or .json file", location)
	}
	return texts, nil
}

func readNamed(path string) (string, error) {
	content, err := readRegular(path)
	if err != nil {
		return "", unreadable(path, err)
	}
	return content, nil
}

func unreadable(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("%s cannot be read: %w", path, err)
}

func readRegular(path string) (string, error) {
	// Opening a pipe would wait for its writer.
	if info, err := os.Stat(path); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var content strings.Builder
	size, err := io.Copy(&content, io.LimitReader(file, MaxLocalFile+1))
	if size > MaxLocalFile {
		return "", fmt.Errorf("it is larger than the limit of %d MiB", MaxLocalFile>>20)
	}
	return content.String(), err
}

// HasRelativePaths reports whether the file's meaning depends on the directory that it is in.
func HasRelativePaths(c *spec.Cluster) bool {
	paths := []string{c.Flannel.EtcdCAFile, c.Flannel.EtcdCertFile, c.Flannel.EtcdKeyFile}
	if !strings.Contains(c.Components.Kcl, "://") {
		paths = append(paths, c.Components.Kcl)
	}
	for _, m := range c.Addons.Manifests {
		paths = append(paths, m.From)
	}
	for _, registry := range c.Registries {
		paths = append(paths, registry.PasswordFile)
	}
	for _, chart := range c.Addons.Charts {
		if chart.IsLocal() {
			paths = append(paths, chart.Chart)
		}
	}
	for _, pool := range c.Pools() {
		for _, f := range pool.Files {
			paths = append(paths, f.From)
		}
	}
	return slices.ContainsFunc(paths, func(path string) bool { return path != "" && !homedir.HasTilde(path) && !filepath.IsAbs(path) })
}

// FlannelPath locates the file that a key under flannel names. A relative path starts at the directory of the document that holds
// it. The result is "" if such a path comes from the defaults of an earlier run.
func (r *Resolved) FlannelPath(key, path string) string {
	switch at, written := r.positions["flannel."+key]; {
	case path == "", filepath.IsAbs(path), homedir.HasTilde(path):
		return path
	case written:
		return filepath.Join(filepath.Dir(at.File), filepath.FromSlash(path))
	}
	return ""
}
