package debian

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"example.com/kcl/internal/sandbox/content/cache"
)

// imagePackages come on top of apt and Debian's essential packages.
// libpam-systemd ends SSH sessions at shutdown, so that clients do not hang.
const imagePackages = "systemd,systemd-sysv,systemd-resolved,libpam-systemd,dbus," +
	"cloud-init,openssh-server,sudo,curl,ca-certificates,kmod,iproute2,procps,less"

//go:embed customize.sh
var customizeScript string

// Image is the root directory of a stock node, whose apt also trusts key.
func Image(key *cache.Part) *cache.Part {
	return &cache.Part{
		Name:      "debian-12",
		Title:     "the debian-12 image",
		Recipe:    append([]string{"1", runtime.GOARCH, imagePackages, customizeScript}, sources()...),
		Needs:     []*cache.Part{key},
		Tools:     aptTools(cache.Tool{Name: "mmdebstrap", Package: "mmdebstrap"}, cache.Tool{Name: "mount", Package: "mount"}),
		NeedsRoot: true,
		Build: func(ctx context.Context, job *cache.Job) error {
			if err := bootstrap(ctx, job); err != nil {
				return err
			}
			return trustKey(job.Out, job.Dir(key))
		},
	}
}

func bootstrap(ctx context.Context, job *cache.Job) error {
	if err := os.WriteFile(filepath.Join(job.Scratch, "customize.sh"), []byte(customizeScript), 0o644); err != nil {
		return err
	}
	// This becomes the node's "/", whatever the umask.
	if err := os.Chmod(job.Out, 0o755); err != nil {
		return err
	}
	return job.Run(ctx, cache.Command{
		Args: []string{
			"mmdebstrap", "--verbose", "--mode=root", "--format=directory", "--variant=apt",
			"--include=" + imagePackages,
			"--dpkgopt=force-unsafe-io",
			`--customize-hook=sh customize.sh "$1"`,
			suite, job.Out, strings.Join(sources(), "\n"),
		},
		PrivateMounts: true,
	})
}

func trustKey(root, keyDir string) error {
	public, err := os.ReadFile(filepath.Join(keyDir, publicKeyFile))
	if err != nil {
		return err
	}
	path := filepath.Join(root, "etc/apt/trusted.gpg.d/kcl-sandbox.gpg")
	if err := os.WriteFile(path, public, 0o644); err != nil {
		return err
	}
	return os.Chmod(path, 0o644) // apt checks signatures as an ordinary user
}
