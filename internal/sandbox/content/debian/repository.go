package debian

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/content/cache"
)

// Repository is an apt repository of the netfilter packages and the extras, signed by key.
// Debian's own signed index would do too, but every node would spend seconds
// reading it.
func Repository(packages, extras, key *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "apt-repository",
		Title:  "the apt repository",
		Recipe: []string{"1"},
		Needs:  []*cache.Part{packages, extras, key},
		Build: func(_ context.Context, job *cache.Job) error {
			all, err := ReadPackages(job.Dir(packages))
			if err != nil {
				return err
			}
			maps.DeleteFunc(all, func(_ string, p Package) bool { return !p.Netfilter })
			more, err := ReadPackages(job.Dir(extras))
			if err != nil {
				return err
			}
			maps.Copy(all, more)
			return writeRepository(job.Out, all, job.Dir(key))
		},
	}
}

const releaseFormat = `Origin: kcl sandbox
Suite: %[1]s
Codename: %[1]s
Date: %s
Architectures: %s
Components: main
SHA256:
 %x %d %s
`

func writeRepository(dir string, packages map[string]Package, keyDir string) error {
	var index []byte
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		paragraph, err := addToPool(dir, packages[name])
		if err != nil {
			return err
		}
		index = append(index, paragraph...)
	}
	indexPath := "main/binary-" + runtime.GOARCH + "/Packages"
	release, err := clearSign(keyDir, fmt.Appendf(nil, releaseFormat,
		suite, time.Now().UTC().Format(time.RFC1123), runtime.GOARCH, sha256.Sum256(index), len(index), indexPath))
	if err != nil {
		return fmt.Errorf("signing the index: %w", err)
	}
	dist := filepath.Join(dir, "dists", suite)
	return errors.Join(
		writeFile(filepath.Join(dist, indexPath), index),
		writeFile(filepath.Join(dist, "InRelease"), release))
}

// addToPool returns the package's paragraph in the index.
func addToPool(dir string, p Package) (string, error) {
	deb, err := os.ReadFile(p.Deb)
	if err != nil {
		return "", err
	}
	version := p.field("Version")
	version = version[strings.Index(version, ":")+1:] // file names carry no epoch
	path := fmt.Sprintf("pool/main/%s_%s_%s.deb", p.Name(), version, p.field("Architecture"))
	paragraph := fmt.Sprintf("%s\nFilename: %s\nSize: %d\nSHA256: %x\n\n",
		strings.TrimSpace(p.Control), path, len(deb), sha256.Sum256(deb))
	return paragraph, writeFile(filepath.Join(dir, path), deb)
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
