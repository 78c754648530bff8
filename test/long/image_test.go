//go:build linux && long

package long

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/sandbox/content/cache"
)

const (
	archiveURL = "http://deb.debian.org"
	keyring    = "/usr/share/keyrings/debian-archive-keyring.gpg"
	// mirrorKey is where an image holds the key that signs the sandbox's apt repository.
	mirrorKey = "etc/apt/trusted.gpg.d/kcl-sandbox.gpg"

	guestPackages = "linux-image-cloud-amd64,initramfs-tools,zstd,udev,apparmor,e2fsprogs," +
		"systemd,systemd-sysv,systemd-resolved,libpam-systemd,dbus,netplan.io," +
		"cloud-init,cloud-guest-utils,openssh-server,sudo,curl,ca-certificates,kmod,iproute2,procps,less"

	// A guest that hosts a sandbox installs these. They are fetched now, so that they suit the image.
	fetchHook = `mkdir -p "$OUT/packages/partial" && APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get ` +
		`-o APT::Sandbox::User=root -o Dir::Cache::archives="$OUT/packages" install --yes --download-only nftables`
)

// archiveHook copies from Debian's archive its signed index, and the packages that the image needs to install iptables.
const archiveHook = `fetch() { curl --fail --silent --show-error --retry 3 --create-dirs --output "$OUT/archive/${1#` + archiveURL + `/}" "$1"; }
for file in InRelease main/binary-amd64/Packages.xz; do fetch "` + archiveURL + `/debian/dists/$CODENAME/$file" || exit; done
for url in $(APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get install --quiet=2 --print-uris iptables | cut -d "'" -f 2 | sed 's/%2b/+/g; s/%7e/~/g'); do
	fetch "$url" || exit
done`

// release is a release of Debian.
type release struct {
	// name is that of its image in Glance.
	name, codename string
	// sources is the sources.list to build it from, and hook fetches the packages that its guests install.
	sources, hook string
}

// debian12 installs packages from the sandbox's mirror.
func debian12() release { return release{"debian-12", "bookworm", sources(), fetchHook} }

// debian13 installs packages from a partial copy of Debian's archive, since the sandbox's mirror has none for it.
func debian13() release {
	return release{"debian-13", "trixie", source("debian", "trixie"), archiveHook}
}

//go:embed customize.sh
var customizeScript string

// image is what a guest boots.
type image struct {
	release
	disk, kernel, initramfs string
	// archive is the directory that archiveHook fills.
	archive string
	// packages is a directory with nftables and what it needs.
	packages string
	// emulator is a root directory with QEMU.
	emulator string
}

// buildImage needs the network only if the cache lacks the image.
func buildImage(ctx context.Context, store cache.Store, r release, key []byte) (image, error) {
	root, emulator := rootPart(r), emulatorPart()
	disk := diskPart(root, key)
	if err := store.Build(ctx, os.Stderr, disk, emulator); err != nil {
		return image{}, err
	}
	return image{
		release:   r,
		archive:   filepath.Join(store.Dir(root), "archive"),
		disk:      filepath.Join(store.Dir(disk), "disk.raw"),
		kernel:    filepath.Join(store.Dir(root), "root/vmlinuz"),
		initramfs: filepath.Join(store.Dir(root), "root/initrd.img"),
		packages:  filepath.Join(store.Dir(root), "packages"),
		emulator:  store.Dir(emulator),
	}, nil
}

func rootPart(r release) *cache.Part {
	args := []string{
		"mmdebstrap", "--verbose", "--mode=root", "--format=directory", "--variant=apt",
		"--include=" + guestPackages, "--dpkgopt=force-unsafe-io", "--customize-hook=" + r.hook,
	}
	return &cache.Part{
		Name:      "root",
		Title:     r.name + " with its kernel",
		Recipe:    append([]string{"1", r.sources}, args...),
		Tools:     bootstrapTools(),
		NeedsRoot: true,
		Build: func(ctx context.Context, job *cache.Job) error {
			root := filepath.Join(job.Out, "root")
			// This becomes "/", whatever the umask.
			if err := errors.Join(os.Mkdir(root, 0o755), os.Chmod(root, 0o755)); err != nil {
				return err
			}
			env := []string{"OUT=" + job.Out, "CODENAME=" + r.codename}
			return job.Run(ctx, cache.Command{Args: append(args, r.codename, root, r.sources), Env: env, PrivateMounts: true})
		},
	}
}

func diskPart(root *cache.Part, key []byte) *cache.Part {
	return &cache.Part{
		Name:      "disk",
		Title:     "the guests' disk",
		Recipe:    []string{"1", customizeScript, string(key)},
		Needs:     []*cache.Part{root},
		Tools:     []cache.Tool{{Name: "mke2fs", Package: "e2fsprogs"}},
		NeedsRoot: true,
		Build: func(ctx context.Context, job *cache.Job) error {
			if err := errors.Join(
				os.WriteFile(filepath.Join(job.Scratch, "customize.sh"), []byte(customizeScript), 0o600),
				os.WriteFile(filepath.Join(job.Scratch, "key"), key, 0o600),
			); err != nil {
				return err
			}
			for _, args := range [][]string{
				{"cp", "--archive", filepath.Join(job.Dir(root), "root"), "root"},
				{"sh", "customize.sh", "root"},
				{"install", "--mode=644", "key", "root/" + mirrorKey},
				{"mke2fs", "-q", "-t", "ext4", "-L", "root", "-E", "lazy_itable_init=0", "-d", "root", filepath.Join(job.Out, "disk.raw"), "10G"},
			} {
				if err := job.Run(ctx, cache.Command{Args: args}); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// emulatorPart takes QEMU from Debian's backports, and leaves the host's packages alone.
// Debian 12's own release cannot start a second CPU while it counts instructions.
func emulatorPart() *cache.Part {
	args := []string{
		"mmdebstrap", "--verbose", "--mode=root", "--format=directory", "--variant=extract",
		"--include=qemu-system-x86", `--aptopt=APT::Default-Release "bookworm-backports"`,
	}
	list := sources() + "\n" + source("debian", "bookworm-backports")
	return &cache.Part{
		Name:      "qemu",
		Title:     "QEMU",
		Recipe:    append([]string{"1", list}, args...),
		Tools:     bootstrapTools(),
		NeedsRoot: true,
		Build: func(ctx context.Context, job *cache.Job) error {
			return job.Run(ctx, cache.Command{Args: append(args, "bookworm", job.Out, list), PrivateMounts: true})
		},
	}
}

// qemu returns the command that runs QEMU with its own libraries and firmware.
func (i image) qemu() []string {
	in := func(path string) string { return filepath.Join(i.emulator, path) }
	const libraries = "lib/x86_64-linux-gnu"
	return []string{
		in(libraries + "/ld-linux-x86-64.so.2"), "--library-path", in(libraries) + ":" + in("usr/"+libraries),
		in("usr/bin/qemu-system-x86_64"), "-L", in("usr/share/qemu"), "-L", in("usr/share/seabios"),
	}
}

func bootstrapTools() []cache.Tool {
	return []cache.Tool{
		{Name: "mmdebstrap", Package: "mmdebstrap"},
		{Name: "mount", Package: "mount"},
		{Name: keyring, Package: "debian-archive-keyring"},
	}
}

// sources is a sources.list for Debian's own archive, whatever the host's apt uses.
func sources() string {
	return strings.Join([]string{
		source("debian", "bookworm"), source("debian", "bookworm-updates"), source("debian-security", "bookworm-security"),
	}, "\n")
}

func source(archive, suite string) string {
	return fmt.Sprintf("deb [signed-by=%s] %s/%s %s main", keyring, archiveURL, archive, suite)
}
