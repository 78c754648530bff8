package oci

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Import makes dir an OCI layout with the images of an OCI or docker archive,
// which may be gzipped. An OCI archive's images keep their digests.
func Import(archive, dir string) error {
	open := func() (io.ReadCloser, error) { return openArchive(archive) }
	err := importOCI(open, dir)
	if errors.Is(err, errNotOCI) {
		err = importDocker(open, dir)
	}
	if err == nil {
		err = checkLayout(dir)
	}
	if err != nil {
		return fmt.Errorf("%s is not a usable image archive: %w; create one with `docker save NAME:TAG` or "+
			"`skopeo copy SOURCE oci-archive:FILE:NAME:TAG`", archive, err)
	}
	return nil
}

var errNotOCI = errors.New("not an OCI archive")

func openArchive(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(file)
	var content io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if content, err = gzip.NewReader(buffered); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{content, file}, nil
}

// importOCI copies the archive's index and blobs. No other member is written,
// so none can land outside dir.
func importOCI(open tarball.Opener, dir string) error {
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	if err := os.MkdirAll(blobDir(dir), 0o755); err != nil {
		return err
	}
	for archive := tar.NewReader(content); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("reading it as a tar file: %w", err)
		}
		if err := extract(archive, header, dir); err != nil {
			return fmt.Errorf("%s: %w", header.Name, err)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "index.json")); err != nil {
		return errNotOCI
	}
	return nil
}

func extract(member io.Reader, header *tar.Header, dir string) error {
	directory, file := filepath.Split(filepath.Clean(header.Name))
	isBlob := filepath.ToSlash(directory) == "blobs/sha256/"
	if header.Typeflag != tar.TypeReg || !isBlob && directory+file != "index.json" {
		return nil
	}
	out, err := os.Create(filepath.Join(dir, directory, file))
	if err != nil {
		return err
	}
	digest, _, err := v1.SHA256(io.TeeReader(member, out))
	if err == nil && isBlob && digest.Hex != file {
		err = errors.New("its content does not match its name")
	}
	return errors.Join(err, out.Close())
}

func importDocker(open tarball.Opener, dir string) error {
	manifest, err := tarball.LoadManifest(open)
	if err != nil {
		return fmt.Errorf("it has no index.json, and no readable manifest.json (%w)", err)
	}
	store, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	for _, entry := range manifest {
		for _, reference := range entry.RepoTags {
			if err := appendDocker(store, open, reference); err != nil {
				return fmt.Errorf("%s: %w", reference, err)
			}
		}
	}
	return nil
}

func appendDocker(store layout.Path, open tarball.Opener, reference string) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return err
	}
	image, err := tarball.Image(open, &tag)
	if err != nil {
		return err
	}
	return store.AppendImage(image, named(reference))
}

// checkLayout finds now what would otherwise be a failed pull on a node.
func checkLayout(dir string) error {
	images, err := readIndex(dir)
	if err != nil {
		return err
	}
	if len(images) == 0 {
		return errors.New("no image in it has a name and a tag")
	}
	for _, image := range images {
		if err := checkManifest(dir, image.digest); err != nil {
			return fmt.Errorf("%s is incomplete: %w", image.tag, err)
		}
	}
	return nil
}

// checkManifest does not descend into an index, as `docker save` rightly
// leaves out the other platforms that one lists.
func checkManifest(dir string, digest v1.Hash) error {
	manifest, _, err := readManifest(filepath.Join(blobDir(dir), digest.Hex))
	if err != nil || manifest.MediaType.IsIndex() {
		return err
	}
	for _, blob := range append(manifest.Layers, manifest.Config) {
		if _, err := os.Stat(filepath.Join(blobDir(dir), blob.Digest.Hex)); err != nil {
			return fmt.Errorf("the blob %s is missing", blob.Digest)
		}
	}
	return nil
}
