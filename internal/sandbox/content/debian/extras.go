package debian

import (
	"context"
	"os"
	"path/filepath"

	"example.com/kcl/internal/sandbox/content/cache"
)

// extraPackages are for nodes to install when their cluster asks for it.
const extraPackages = "systemd-timesyncd keepalived xfsprogs"

// Extras holds the extra packages and whatever else image needs to install them, to be read with [ReadPackages].
// Some depend on one exact version of systemd, which Debian may have replaced since the image was built.
func Extras(image *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "debian-extras",
		Title:  "Debian's optional packages",
		Recipe: []string{"1", extraPackages},
		Needs:  []*cache.Part{image},
		Tools:  aptTools(),
		Build: func(ctx context.Context, job *cache.Job) error {
			installed, err := os.ReadFile(filepath.Join(job.Dir(image), "var/lib/dpkg/status"))
			if err != nil {
				return err
			}
			if err := download(ctx, job, installed, "apt-get install --yes --download-only "+extraPackages); err != nil {
				return err
			}
			return unpackAll(ctx, job, func(Package) bool { return false })
		},
	}
}
