package vault

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"filippo.io/age"

	"example.com/kcl/internal/failure"
)

// Writer writes an encrypted file that only its owner can read. The file appears atomically, and never replaces another.
type Writer struct {
	path   string
	temp   *os.File
	cipher io.WriteCloser
	zip    *gzip.Writer
	tar    *tar.Writer
	err    error
}

// CheckNewPath fails if the path exists, or its directory does not. Create checks that too, but this needs no passphrase.
func CheckNewPath(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return writeError(path, fs.ErrExist)
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() || path == "" {
		return failure.New(failure.BadInput, "there is no directory to write %q in", path).WithFix("Create the directory, or choose another name.")
	}
	return nil
}

// Create starts a file. The caller must Close it.
func Create(path string, kind Kind, to Recipients) (*Writer, error) {
	if err := CheckNewPath(path); err != nil {
		return nil, err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".writing-*")
	if err != nil {
		return nil, writeError(path, err)
	}
	w := &Writer{path: path, temp: temp}
	if w.cipher, err = age.Encrypt(temp, to.recipients...); err != nil {
		w.Close()
		return nil, failure.New(failure.BadInput, "could not encrypt %s: %w", path, err).WithFix("Check the recipients.")
	}
	w.zip, _ = gzip.NewWriterLevel(w.cipher, gzip.BestSpeed) // The level is valid.
	w.tar = tar.NewWriter(w.zip)
	w.Add(LabelName, Label(kind))
	return w, nil
}

// Add appends a file. Names are relative, with slashes. Finish reports the first error.
func (w *Writer) Add(name string, content []byte) {
	_ = w.Copy(name, int64(len(content)), bytes.NewReader(content)) // It is kept in w.err.
}

// Copy appends a file of a known size from a stream.
func (w *Writer) Copy(name string, size int64, content io.Reader) error {
	if w.err == nil {
		w.err = w.tar.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size})
	}
	if w.err == nil {
		_, w.err = io.CopyN(w.tar, content, size)
	}
	return writeError(w.path, w.err)
}

// Finish gives the file its name.
func (w *Writer) Finish() error {
	if w.err == nil {
		w.err = errors.Join(w.tar.Close(), w.zip.Close(), w.cipher.Close(), w.temp.Sync(), w.temp.Close())
	}
	if w.err == nil {
		w.err = claim(w.temp.Name(), w.path)
	}
	return writeError(w.path, w.err)
}

// Close removes the temporary file, and with it a file that is not finished.
func (w *Writer) Close() {
	w.temp.Close()
	os.Remove(w.temp.Name())
}

func claim(temp, path string) error {
	// Unlike a rename, a link fails if the name has been taken meanwhile. Where there are no links, the name is claimed first.
	if os.Link(temp, path) != nil {
		empty, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(empty.Close(), os.Rename(temp, path)); err != nil {
			return err
		}
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // Not every operating system can sync a directory.
		dir.Close()
	}
	return nil
}

func writeError(path string, err error) error {
	switch {
	case err == nil || isClassified(err):
		return err
	case errors.Is(err, fs.ErrExist):
		return failure.New(failure.Refused, "%s exists, and was not overwritten", path).WithFix("Remove it, or choose another name.")
	}
	// The step that writes the file says what it could not do.
	return failure.New(failure.Failed, "%w", err).WithFix("Check the directory, its free space and its permissions.")
}
