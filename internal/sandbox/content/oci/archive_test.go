package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

const appName = "example.com/team/app:v1"

func randomImage(t *testing.T) v1.Image {
	t.Helper()
	image, err := random.Image(4096, 2)
	must(t, err)
	return image
}

func dockerArchive(t *testing.T, image v1.Image) []byte {
	t.Helper()
	tag, err := name.NewTag(appName)
	must(t, err)
	var archive bytes.Buffer
	must(t, tarball.Write(tag, image, &archive))
	return archive.Bytes()
}

// ociArchive lets damage, if any, change the layout before it is packed.
func ociArchive(t *testing.T, content mutate.Appendable, annotations map[string]string, damage func(dir string) error) []byte {
	t.Helper()
	dir := t.TempDir()
	_, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: content, Descriptor: v1.Descriptor{Annotations: annotations}}))
	must(t, err)
	if damage != nil {
		must(t, damage(dir))
	}
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	must(t, archive.AddFS(os.DirFS(dir)))
	must(t, archive.Close())
	return data.Bytes()
}

func gzipped(t *testing.T, data []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	_, err := zipped.Write(data)
	must(t, err)
	must(t, zipped.Close())
	return out.Bytes()
}

func importBytes(t *testing.T, archive []byte) (dir string, err error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "app.tar")
	must(t, os.WriteFile(file, archive, 0o644))
	dir = t.TempDir()
	return dir, Import(file, dir)
}

func TestImportedArchivesCanBePulled(t *testing.T) {
	image := randomImage(t)
	want, err := image.ConfigName()
	must(t, err)
	platforms := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "amd64"}},
	})
	for kind, archive := range map[string][]byte{
		"docker":              dockerArchive(t, image),
		"docker, gzipped":     gzipped(t, dockerArchive(t, image)),
		"OCI from skopeo":     ociArchive(t, image, map[string]string{refNameKey: appName}, nil),
		"OCI from containerd": ociArchive(t, image, map[string]string{containerdNameKey: appName, refNameKey: "v1"}, nil),
		"OCI with an index":   ociArchive(t, platforms, map[string]string{refNameKey: appName}, nil),
	} {
		t.Run(kind, func(t *testing.T) {
			dir, err := importBytes(t, archive)
			must(t, err)
			pulled := pull(t, serve(t, dir), "team/app:v1")
			must(t, validate.Image(pulled))
			if got, err := pulled.ConfigName(); got != want {
				t.Errorf("pulled %s, want %s: %v", got, want, err)
			}
		})
	}
}

func TestBadArchivesAreRefused(t *testing.T) {
	image, tagged := randomImage(t), map[string]string{refNameKey: appName}
	manifest, err := image.Manifest()
	must(t, err)
	layer := func(dir string) string { return filepath.Join(blobDir(dir), manifest.Layers[0].Digest.Hex) }
	for want, archive := range map[string][]byte{
		"no index.json":            nil,
		"reading it as a tar file": []byte("FROM scratch\n"),
		"unexpected EOF":           dockerArchive(t, image)[:3000],
		"has a name and a tag":     ociArchive(t, image, map[string]string{refNameKey: "latest"}, nil),
		"is missing":               ociArchive(t, image, tagged, func(dir string) error { return os.Remove(layer(dir)) }),
		"does not match its name":  ociArchive(t, image, tagged, func(dir string) error { return os.Truncate(layer(dir), 10) }),
	} {
		_, err := importBytes(t, archive)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "app.tar is not a usable image archive") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
