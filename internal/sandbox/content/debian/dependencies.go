package debian

import (
	"context"
	"runtime"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/content/cache"
)

// WithDependencies is a directory of packages and all that they depend on, down
// to libc, for the container image of that name. It is read with [ReadPackages].
func WithDependencies(image string, packages ...string) *cache.Part {
	return &cache.Part{
		Name:   "debian-for-" + image,
		Title:  "Debian's packages for " + image,
		Recipe: slices.Concat([]string{"1", runtime.GOARCH}, packages, sources()),
		Tools:  aptTools(),
		Build: func(ctx context.Context, job *cache.Job) error {
			if err := download(ctx, job, nil, "apt-get install --yes --download-only "+strings.Join(packages, " ")); err != nil {
				return err
			}
			return unpackAll(ctx, job, func(Package) bool { return false })
		},
	}
}
