package oci

import (
	"fmt"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The annotations that name an image in a layout's index.
const (
	containerdNameKey = "io.containerd.image.name"
	refNameKey        = "org.opencontainers.image.ref.name"
)

// Image is a container image for this machine's architecture.
type Image struct {
	// Name is the whole reference, such as registry.k8s.io/pause:3.10.1.
	Name       string
	Layers     []Layer
	User       string
	Entrypoint []string
	Cmd        []string
}

// Write makes dir an OCI layout that holds images.
func Write(dir string, images ...Image) error {
	store, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	for _, image := range images {
		built, err := image.build()
		if err == nil {
			err = store.AppendImage(built, named(image.Name))
		}
		if err != nil {
			return fmt.Errorf("assembling %s: %w", image.Name, err)
		}
	}
	return nil
}

func named(name string) layout.Option {
	return layout.WithAnnotations(map[string]string{containerdNameKey: name})
}

func (i Image) build() (v1.Image, error) {
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Env:        []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
			User:       i.User,
			Entrypoint: i.Entrypoint,
			Cmd:        i.Cmd,
		},
	})
	if err != nil {
		return nil, err
	}
	for _, files := range i.Layers {
		layer, err := files.build()
		if err != nil {
			return nil, err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return nil, err
		}
	}
	return image, nil
}
