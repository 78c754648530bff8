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

// ReadLocal returns the content of the local file that f names. A relative path starts at the directory of the document that holds
// it.
func (r *Resolved) ReadLocal(f spec.File, getenv func(string) string) (string, error) {
	path := filepath.FromSlash(f.From)
	at, written := r.positions[f.Field+".from"]
	switch {
	case homedir.HasTilde(f.From):
		path = homedir.Expand(getenv, f.From)
	case filepath.IsAbs(path):
	case r.directory != "":
		path = filepath.Join(r.directory, path)
	case !written:
		return "", fmt.Errorf("%s is from the site's defaults of an earlier run: %w", f.From, fs.ErrNotExist)
	default:
		path = filepath.Join(filepath.Dir(at.File), path)
	}
	content, err := readRegular(path)
	var failed *fs.PathError
	if errors.As(err, &failed) {
		err = failed.Err
	}
	if err != nil {
		return "", fmt.Errorf("%s cannot be read: %w", path, err)
	}
	return content, nil
}

// ReadManifest returns the text of the i-th of addons.manifests.
func (r *Resolved) ReadManifest(i int, getenv func(string) string) (string, error) {
	m := r.Addons.Manifests[i]
	if m.From == "" {
		return m.Content, nil
	}
	return r.ReadLocal(spec.File{From: m.From, Field: spec.ManifestField(i)}, getenv)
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
	for _, m := range c.Addons.Manifests {
		paths = append(paths, m.From)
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
