// Package flatcar builds a stand-in for Flatcar Container Linux: Debian's binaries under
// Flatcar's constraints, provisioned by the real Ignition. It holds nothing of Flatcar's own.
package flatcar

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/debian"
)

// ImageName says what the image is not.
const ImageName = "flatcar-stand-in"

var (
	//go:embed convert.sh
	convertScript string
	//go:embed init.sh
	initScript string
	//go:embed update-ca-certificates.sh
	certificatesScript string
)

// StandIn is the root directory of the image, made from the Debian image and two directories of packages.
func StandIn(image, packages, dockerAndIgnition *cache.Part) *cache.Part {
	return &cache.Part{
		Name:      ImageName,
		Title:     "the " + ImageName + " image",
		Recipe:    []string{"1", debian.Deriving(convertScript), initScript, certificatesScript},
		Needs:     []*cache.Part{image, packages, dockerAndIgnition},
		NeedsRoot: true,
		Build: func(ctx context.Context, job *cache.Job) error {
			all, err := debian.ReadPackages(job.Dir(packages), job.Dir(dockerAndIgnition))
			if err != nil {
				return err
			}
			if err := stage(job.Scratch, all); err != nil {
				return err
			}
			args := []string{"sh", "convert.sh", job.Dir(image), job.Out}
			for _, name := range slices.Sorted(maps.Keys(all)) {
				if all[name].Netfilter {
					args = append(args, all[name].Root)
				}
			}
			return job.Run(ctx, cache.Command{Args: args})
		},
	}
}

// stage puts in dir what convert.sh expects beside it.
func stage(dir string, packages map[string]debian.Package) error {
	errs := []error{
		os.WriteFile(filepath.Join(dir, "convert.sh"), []byte(debian.Deriving(convertScript)), 0o644),
		os.WriteFile(filepath.Join(dir, "init.sh"), []byte(initScript), 0o644),
		os.WriteFile(filepath.Join(dir, "update-ca-certificates.sh"), []byte(certificatesScript), 0o644),
		os.Link(filepath.Join(packages[debian.Ignition].Root, "usr/lib/dracut/modules.d/30ignition/ignition"), filepath.Join(dir, "ignition")),
		os.Mkdir(filepath.Join(dir, "bin"), 0o755),
	}
	for name, binary := range debian.DockerBinaries(packages) {
		errs = append(errs, os.Link(binary, filepath.Join(dir, "bin", name)))
	}
	return errors.Join(errs...)
}
