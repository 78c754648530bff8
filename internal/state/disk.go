package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"example.com/kcl/internal/failure"
)

// WriteAtomic writes a file that only its owner can read. It leaves either the old file or the whole new one,
// even after a crash or on a full disk.
func WriteAtomic(path string, data []byte) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".writing-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	return syncDir(dir)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a directory.
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Sync()
}

// timestampLayout is used in the names of run logs and of archived states, which so sort by time.
const timestampLayout = "20060102T150405Z"

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return diskError("read the cluster's state", err)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return damaged(path, err)
	}
	return nil
}

func encodeJSON(value any) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	return append(data, '\n'), err
}

// isPrivateFile reports whether the path is a regular file with the mode that WriteAtomic gives it.
func isPrivateFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode() == 0o600
}

// holdsJSON reports whether writeJSON would leave the file's content and mode as they are.
func holdsJSON(path string, value any) bool {
	if !isPrivateFile(path) {
		return false
	}
	have, readErr := os.ReadFile(path)
	want, err := encodeJSON(value)
	return readErr == nil && err == nil && bytes.Equal(have, want)
}

func writeJSON(path string, value any) error {
	data, err := encodeJSON(value)
	if err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	if err := WriteAtomic(path, data); err != nil {
		return diskError("save "+path, err)
	}
	return nil
}

func damaged(path string, err error) error {
	return failure.New(failure.Failed, "%s is damaged: %w", path, err).
		WithFix("Move the cluster's directory away. `kcl recover` or `kcl import` brings the state back, and `kcl delete` works without it.")
}

func diskError(what string, err error) error {
	return failure.New(failure.Failed, "could not %s: %w", what, err).
		WithFix("Check the free space and permissions there, or set KCL_HOME to another directory.")
}
