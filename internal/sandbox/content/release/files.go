package release

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// prepare returns the place of file on disk, having made its directory.
func (s Site) prepare(file string) (string, error) {
	target := filepath.Join(string(s), file)
	return target, os.MkdirAll(filepath.Dir(target), 0o755)
}

// link publishes a binary as it is. Both names are in one cache, whose files
// never change, so they can share their space.
func (s Site) link(file, bin, binary string) error {
	target, err := s.prepare(file)
	if err != nil {
		return err
	}
	return os.Link(filepath.Join(bin, binary), target)
}

func (s Site) write(file, text string) error {
	return os.WriteFile(filepath.Join(string(s), file), []byte(text), 0o644)
}

func (s Site) sha256(file string) (string, error) {
	f, err := os.Open(filepath.Join(string(s), file))
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// checksum writes sumFile in the format of sha256sum.
func (s Site) checksum(file, sumFile string) error {
	sum, err := s.sha256(file)
	if err != nil {
		return err
	}
	return s.write(sumFile, sum+"  "+path.Base(file)+"\n")
}

// archive publishes binaries as a tar.gz, in the directory that prefix names.
func (s Site) archive(file, prefix, bin string, binaries ...string) error {
	sources := map[string]string{}
	for _, name := range binaries {
		sources[name] = filepath.Join(bin, name)
	}
	return s.pack(file, prefix, sources)
}

// pack is archive for binaries that are given by name, each with its path.
func (s Site) pack(file, prefix string, binaries map[string]string) error {
	target, err := s.prepare(file)
	if err != nil {
		return err
	}
	out, err := os.Create(target)
	if err != nil {
		return err
	}
	defer out.Close()
	// Nodes share this machine's CPUs, and the wire is free.
	zipped, err := gzip.NewWriterLevel(out, gzip.NoCompression)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zipped)
	if prefix != "" {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: prefix, Mode: 0o755, ModTime: time.Now()}); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(binaries)) {
		if err := addBinary(archive, prefix+name, binaries[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close(), out.Close())
}

func addBinary(archive *tar.Writer, member, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: member, Mode: 0o755, Size: info.Size(), ModTime: info.ModTime()}); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}

func fileNames(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
