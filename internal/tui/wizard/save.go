package wizard

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"example.com/kcl/internal/failure"
)

// freePath returns NAME.yaml or, if a different file has that name, NAME-2.yaml and so on.
func freePath(dir, name string, text []byte) string {
	// A file with one of these names would be read as the cloud's configuration, and hide the real one.
	if slices.Contains([]string{"clouds", "secure", "clouds-public"}, name) {
		name += "-cluster"
	}
	path := filepath.Join(dir, name+".yaml")
	for n := 2; ; n++ {
		if _, err := os.Lstat(path); err != nil || holds(path, text) {
			return path
		}
		path = filepath.Join(dir, fmt.Sprintf("%s-%d.yaml", name, n))
	}
}

func holds(path string, text []byte) bool {
	if info, err := os.Stat(path); err != nil || info.Size() != int64(len(text)) {
		return false
	}
	there, err := os.ReadFile(path)
	return err == nil && bytes.Equal(there, text)
}

// save never overwrites a file.
func save(dir, name string, text []byte) (string, error) {
	path := freePath(dir, name, text)
	if holds(path, text) {
		return path, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		_, err = file.Write(text)
		if err = errors.Join(err, file.Close()); err != nil {
			err = errors.Join(err, os.Remove(path))
		}
	}
	if err != nil {
		return "", failure.New(failure.Failed, "could not save the cluster file: %w", err).
			WithFix("Make room or allow writing in this directory, or run kcl in another.")
	}
	return path, nil
}
