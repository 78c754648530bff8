// Package executable reads a kcl binary that is to run on a node: kcl's own, a local file or a download.
package executable

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime/debug"
	"slices"
	"strings"

	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
)

const (
	mainPackage = "example.com/kcl/cmd/kcl"
	maxSize     = 512 << 20
)

// File is a statically linked kcl for Linux.
type File struct {
	Content []byte
	SHA256  string
	// Arch is amd64 or arm64.
	Arch, Version string
}

// Version returns the version of the kcl that is running.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Own reads the executable of this process.
func Own(ctx context.Context) (File, error) {
	location, err := os.Executable()
	if err != nil {
		return File{}, err
	}
	return Read(ctx, location)
}

// Read reads a binary, or a release's .tar.gz, from a path or an HTTPS URL. Its errors say what is wrong with "it".
func Read(ctx context.Context, location string) (File, error) {
	source, err := download.ParseSource(location)
	if err != nil {
		return File{}, err
	}
	stream, err := source.Open(ctx, download.Transport{}, false)
	if err != nil {
		return File{}, err
	}
	defer stream.Close()
	var binary io.Reader = stream
	if strings.HasSuffix(source.FileName(), ".tar.gz") {
		if binary, err = findInArchive(stream); err != nil {
			return File{}, failure.New(failure.BadInput, "it is not the archive of a kcl release: %w", err)
		}
	}
	content, err := io.ReadAll(io.LimitReader(binary, maxSize+1))
	if err != nil {
		return File{}, err
	}
	file, err := inspect(content)
	if err != nil {
		return File{}, failure.New(failure.BadInput, "%w", err)
	}
	return file, nil
}

func findInArchive(compressed io.Reader) (io.Reader, error) {
	unzipped, err := gzip.NewReader(compressed)
	if err != nil {
		return nil, err
	}
	for archive := tar.NewReader(unzipped); ; {
		switch header, err := archive.Next(); {
		case errors.Is(err, io.EOF):
			return nil, errors.New("it holds no file named kcl")
		case err != nil:
			return nil, err
		case header.Typeflag == tar.TypeReg && path.Base(header.Name) == "kcl":
			return archive, nil
		}
	}
}

func inspect(content []byte) (File, error) {
	if len(content) > maxSize {
		return File{}, fmt.Errorf("it is larger than the limit of %d MiB", maxSize>>20)
	}
	info, err := buildinfo.Read(bytes.NewReader(content))
	if err != nil || info.Path != mainPackage {
		return File{}, errors.New("it is not a kcl binary")
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["GOOS"] != "linux" {
		return File{}, fmt.Errorf("it is for %s/%s", settings["GOOS"], settings["GOARCH"])
	}
	parsed, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return File{}, fmt.Errorf("it is damaged: %w", err)
	}
	if slices.ContainsFunc(parsed.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return File{}, errors.New("it needs a C library that the nodes may lack, since it was built without CGO_ENABLED=0")
	}
	return File{Content: content, SHA256: fmt.Sprintf("%x", sha256.Sum256(content)), Arch: settings["GOARCH"], Version: info.Main.Version}, nil
}
