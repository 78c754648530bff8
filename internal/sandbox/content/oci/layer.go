// Package oci assembles container images, keeps them as OCI layouts, and
// serves those as a read-only registry.
package oci

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Layer maps paths, without a leading slash, to what is there. Directories above
// an entry are implied.
type Layer map[string]Entry

// Entry is a file, link or directory in a layer. All belong to root.
type Entry struct {
	header tar.Header
	source string // a file on this machine
	text   string
}

// Binary is an executable copy of the file at source.
func Binary(source string) Entry {
	return Entry{header: tar.Header{Mode: 0o755}, source: source}
}

// Text is a file that holds text.
func Text(text string) Entry {
	return Entry{header: tar.Header{Mode: 0o644}, text: text}
}

// Symlink is a symbolic link to target.
func Symlink(target string) Entry {
	return Entry{header: tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: target}}
}

// Directory is a directory with the given Unix mode.
func Directory(mode int64) Entry {
	return Entry{header: tar.Header{Typeflag: tar.TypeDir, Mode: mode}}
}

// WithSetID makes the binary run as its owner and group, as `chmod +s` does.
func (e Entry) WithSetID() Entry {
	e.header.Mode |= 0o6000
	return e
}

// WithLowPorts lets any user who runs the binary listen below port 1024, as
// `setcap cap_net_bind_service=+ep` does.
func (e Entry) WithLowPorts() Entry {
	const (
		revision2Effective = 0x02000001
		netBindService     = 1 << 10
	)
	// The kernel's vfs_cap_data; its other three words stay zero.
	capability := make([]byte, 20)
	binary.LittleEndian.PutUint32(capability, revision2Effective)
	binary.LittleEndian.PutUint32(capability[4:], netBindService)
	e.header.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": string(capability)}
	return e
}

// AddTree adds the files and links under root, except in the directories skipped.
func (l Layer) AddTree(root string, skipped func(path string) bool) error {
	return fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		source := filepath.Join(root, name)
		switch {
		case entry.IsDir() && skipped(name):
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			target, err := os.Readlink(source)
			l[name] = Symlink(target)
			return err
		case entry.Type().IsRegular():
			info, err := entry.Info()
			if err != nil {
				return err
			}
			l[name] = Entry{header: tar.Header{Mode: int64(info.Mode().Perm())}, source: source}
		}
		return nil
	})
}

// build leaves the layer uncompressed: nodes unpack it on this machine's
// CPUs, and the wire is free.
func (l Layer) build() (v1.Layer, error) {
	entries := l.withDirs()
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := entries[name].write(archive, name); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return static.NewLayer(data.Bytes(), types.OCIUncompressedLayer), nil
}

func (l Layer) withDirs() Layer {
	all := Layer{}
	for name := range l {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			all[dir] = Directory(0o755)
		}
	}
	maps.Copy(all, l)
	return all
}

func (e Entry) write(archive *tar.Writer, name string) (err error) {
	data := []byte(e.text)
	if e.source != "" {
		if data, err = os.ReadFile(e.source); err != nil {
			return err
		}
	}
	e.header.Name, e.header.Size = name, int64(len(data))
	if err := archive.WriteHeader(&e.header); err != nil {
		return err
	}
	_, err = archive.Write(data)
	return err
}
