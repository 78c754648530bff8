package content

import (
	"context"
	_ "embed"
	"maps"
	"slices"

	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/debian"
)

// BakedImage is debian-12 with the binaries of a Kubernetes node in it.
const BakedImage = "debian-12-baked"

//go:embed bake.sh
var bakeScript string

func bakedImage(image, packages, kube, binaries *cache.Part) *cache.Part {
	return &cache.Part{
		Name:      BakedImage,
		Title:     "the " + BakedImage + " image",
		Recipe:    []string{"1", debian.Deriving(bakeScript)},
		Needs:     []*cache.Part{image, packages, kube, binaries},
		NeedsRoot: true,
		Build: func(ctx context.Context, job *cache.Job) error {
			all, err := debian.ReadPackages(job.Dir(packages))
			if err != nil {
				return err
			}
			args := []string{"sh", "-c", debian.Deriving(bakeScript), "bake", job.Dir(image), job.Dir(kube), job.Dir(binaries)}
			for _, name := range slices.Sorted(maps.Keys(all)) {
				if p := all[name]; p.Netfilter || slices.Contains([]string{debian.Containerd, debian.Runc, debian.CNIPlugins}, name) {
					args = append(args, p.Root)
				}
			}
			return job.Run(ctx, cache.Command{Args: args, Dir: job.Out})
		},
	}
}
