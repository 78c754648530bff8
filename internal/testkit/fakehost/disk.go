package fakehost

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// Disk is a file system. A directory exists for as long as there is a file in it.
type Disk struct {
	files map[string]*file
	// writes counts the changes, and unitWrites those to systemd's files.
	writes, unitWrites int
}

type file struct {
	mode    fs.FileMode
	content string
	// link is the target of a symbolic link.
	link string
	// sha256 is computed when it is first needed.
	sha256 string
}

func newDisk() *Disk { return &Disk{files: map[string]*file{}} }

// find follows a symbolic link. It returns nil if there is no such file.
func (d *Disk) find(name string) *file {
	f := d.files[path.Clean(name)]
	if f != nil && f.link != "" {
		return d.files[f.link]
	}
	return f
}

func (f *file) hash() string {
	if f.sha256 == "" {
		sum := sha256.Sum256([]byte(f.content))
		f.sha256 = hex.EncodeToString(sum[:])
	}
	return f.sha256
}

// Has reports whether a regular file exists.
func (d *Disk) Has(name string) bool { return d.find(name) != nil }

// Read returns a file's content, which is empty if there is no such file.
func (d *Disk) Read(name string) string {
	if f := d.find(name); f != nil {
		return f.content
	}
	return ""
}

// Variable returns a value from a file that bootstrap.Env has written.
func (d *Disk) Variable(name, variable string) string {
	for line := range strings.Lines(d.Read(name)) {
		if value, found := strings.CutPrefix(line, variable+`="`); found {
			return strings.ReplaceAll(strings.TrimSuffix(value, "\"\n"), `\"`, `"`)
		}
	}
	return ""
}

// Write replaces a file.
func (d *Disk) Write(name string, mode fs.FileMode, content string) {
	d.put(name, &file{mode: mode, content: content})
}

func (d *Disk) put(name string, f *file) {
	d.files[path.Clean(name)] = f
	d.count(name)
}

func (d *Disk) count(changed string) {
	if d.writes++; strings.HasPrefix(changed, unitDirectory) {
		d.unitWrites++
	}
}

// Remove removes a file, or a directory with all that is in it.
func (d *Disk) Remove(name string) {
	paths := []string{path.Clean(name)}
	if d.files[paths[0]] == nil {
		paths = d.List(name)
	}
	for _, gone := range paths {
		delete(d.files, gone)
		d.count(gone)
	}
}

// List returns the sorted paths of all files below a directory.
func (d *Disk) List(directory string) (paths []string) {
	prefix := strings.TrimSuffix(directory, "/") + "/"
	for name := range d.files {
		if strings.HasPrefix(name, prefix) {
			paths = append(paths, name)
		}
	}
	slices.Sort(paths)
	return paths
}

func (d *Disk) stat(name string) (fs.FileInfo, error) {
	if f := d.find(name); f != nil {
		return fileInfo{path.Base(name), f}, nil
	} else if len(d.List(name)) > 0 {
		return fileInfo{path.Base(name), &file{mode: fs.ModeDir | 0o755}}, nil
	}
	return nil, &fs.PathError{Op: "stat", Path: name, Err: fs.ErrNotExist}
}

func (d *Disk) readDir(directory string) (entries []fs.DirEntry) {
	children := map[string]*file{}
	for _, name := range d.List(directory) {
		child, _, nested := strings.Cut(strings.TrimPrefix(name, strings.TrimSuffix(directory, "/")+"/"), "/")
		if children[child] = d.files[name]; nested {
			children[child] = &file{mode: fs.ModeDir | 0o755}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		entries = append(entries, fs.FileInfoToDirEntry(fileInfo{name, children[name]}))
	}
	return entries
}

type fileInfo struct {
	name string
	file *file
}

func (i fileInfo) Name() string      { return i.name }
func (i fileInfo) Size() int64       { return int64(len(i.file.content)) }
func (i fileInfo) Mode() fs.FileMode { return i.file.mode }
func (fileInfo) ModTime() time.Time  { return time.Time{} }
func (i fileInfo) IsDir() bool       { return i.file.mode.IsDir() }
func (fileInfo) Sys() any            { return nil }
