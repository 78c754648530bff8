package diskimage

import (
	"bytes"
	"cmp"
	"os"

	"example.com/kcl/internal/failure"
)

// spool is a temporary file. Where the operating system allows, it is unlinked at once, so that
// not even a killed process leaves it behind.
type spool struct {
	file        *os.File
	dir         string
	named       bool
	size, limit int64
}

func newSpool(dir string, limit int64) (*spool, error) {
	s := &spool{dir: cmp.Or(dir, os.TempDir()), limit: limit}
	file, err := os.CreateTemp(s.dir, "kcl-image-")
	if err != nil {
		return nil, s.explain(err)
	}
	s.file, s.named = file, os.Remove(file.Name()) != nil
	return s, nil
}

// Write leaves holes for zeros, which are most of a raw image.
func (s *spool) Write(p []byte) (int, error) {
	end := s.size + int64(len(p))
	if end > s.limit {
		return 0, tooLarge(s.limit)
	}
	var err error
	if bytes.Count(p, []byte{0}) == len(p) {
		err = s.file.Truncate(end)
	} else {
		_, err = s.file.WriteAt(p, s.size)
	}
	if err != nil {
		return 0, s.explain(err)
	}
	s.size = end
	return len(p), nil
}

func (s *spool) ReadAt(p []byte, offset int64) (int, error) { return s.file.ReadAt(p, offset) }

func (s *spool) Close() error {
	err := s.file.Close()
	if s.named {
		return os.Remove(s.file.Name())
	}
	return err
}

func (s *spool) explain(err error) error {
	return failure.New(failure.Failed, "keep a copy in %s: %w", s.dir, err).WithFix("Set TMPDIR to a directory with room for the image.")
}

func tooLarge(limit int64) error {
	return refuse("Use a qcow2 image, or unpack it yourself and give its path.", "it is larger than the limit of %s", FormatSize(limit))
}
