package snapshots

import (
	"io"
	"os"

	"example.com/kcl/internal/failure"
)

func ReadBackupFile(path string, read func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return failure.New(failure.BadInput, "%w", err).WithFix("Check the path. For one that `kcl snapshots` lists, pass --snapshot.")
	}
	defer file.Close()
	return read(file)
}
