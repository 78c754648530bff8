//go:build linux && e2e

// Package golden gives the golden files of every OS, engine and role to the
// real binaries that read them. Each check is also shown a planted fault.
package golden

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/sandbox/content"
	"example.com/kcl/internal/testkit/sealed"
)

func TestMain(m *testing.M) { os.Exit(sealed.Run(m)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// goldens returns the files with that ending, of which there must be so many
// for each OS of the list.
func goldens(t *testing.T, ending string, each int, osNames ...string) (paths []string) {
	t.Helper()
	for _, osName := range osNames {
		found := must(filepath.Glob(must(filepath.Abs("../../testdata/golden/systems")) + "/" + osName + "-*" + ending))
		if len(found) != each {
			t.Fatalf("%s has %d golden files that end in %s, not %d", osName, len(found), ending, each)
		}
		paths = append(paths, found...)
	}
	return paths
}

func cloudConfigs(t *testing.T) []string {
	return goldens(t, ".cloud-config", 4, distro.Ubuntu, distro.Debian, distro.Rocky)
}

func ignitionConfigs(t *testing.T) []string {
	return goldens(t, ".ign", 4, distro.Flatcar, distro.FedoraCoreOS)
}

func sandbox(t *testing.T) *content.Content {
	t.Helper()
	built, err := content.Build(t.Context(), content.Options{Full: true, Cache: os.Getenv("KCL_SANDBOX_CACHE")})
	if err != nil {
		t.Fatalf("%v; run this suite with `make test-e2e`", err)
	}
	return built
}

// complaint runs a checker, and returns "" if it succeeds and says just that.
func complaint(t *testing.T, expected string, args ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput()
	if err != nil {
		return err.Error() + ": " + string(out)
	}
	return strings.TrimSpace(strings.Replace(string(out), expected, "", 1))
}

// inImage is a command that runs in an image with a directory laid over it. Both
// are left as they are.
func inImage(t *testing.T, image, over string, args ...string) []string {
	const script = `mount -t tmpfs none "$0" && mkdir "$0/upper" "$0/work" "$0/root" &&
		mount -t overlay none -o "lowerdir=$1,upperdir=$0/upper,workdir=$0/work" "$0/root" &&
		cp -a "$2/." "$0/root" && mount -t proc none "$0/root/proc" && mount --rbind /sys "$0/root/sys" && mount --rbind /dev "$0/root/dev" &&
		shift 2 && exec chroot "$0/root" "$@"`
	return append([]string{"unshare", "--mount", "sh", "-c", script, t.TempDir(), image, over}, args...)
}

// checkEach wants no complaint of any file, and one of the first once a text in it is spoilt.
func checkEach(t *testing.T, paths []string, sound, spoilt string, check func(path string) string) {
	t.Helper()
	for _, path := range paths {
		if said := check(path); said != "" {
			t.Errorf("%s: %s", filepath.Base(path), said)
		}
	}
	planted := filepath.Join(t.TempDir(), filepath.Base(paths[0]))
	write(planted, strings.Replace(string(must(os.ReadFile(paths[0]))), sound, spoilt, 1), 0o644)
	if check(planted) == "" {
		t.Errorf("%q in place of %q went unnoticed", spoilt, sound)
	}
}

func TestIgnitionsValidator(t *testing.T) {
	validator := sandbox(t).Tools()["ignition-validate"]
	checkEach(t, ignitionConfigs(t), `"overwrite"`, `"overwrites"`, func(path string) string { return complaint(t, "", validator, path) })
}

func TestCloudInitSchema(t *testing.T) {
	image := sandbox(t).Images()["debian-12"]
	checkEach(t, cloudConfigs(t), "permissions:", "permission:", func(path string) string {
		dir := t.TempDir()
		write(filepath.Join(dir, "user-data"), string(must(os.ReadFile(path))), 0o644)
		return complaint(t, "Valid cloud-config: /user-data", inImage(t, image, dir, "cloud-init", "schema", "--config-file", "/user-data")...)
	})
}

func TestKubeadmConfigValidate(t *testing.T) {
	built := sandbox(t)
	checkEach(t, goldens(t, ".kubeadm.yaml", 2, distro.Names()...), "criSocket:", "criSockets:", func(path string) string {
		dir := t.TempDir()
		write(filepath.Join(dir, "kubeadm"), string(must(os.ReadFile(built.Tools()["kubeadm"]))), 0o755)
		write(filepath.Join(dir, "kubeadm.yaml"), string(must(os.ReadFile(path))), 0o644)
		// kcl sends this one with a worker's config, and kubeadm looks for it.
		write(filepath.Join(dir, "run/kcl-join/discovery.conf"), "", 0o600)
		return complaint(t, "ok", inImage(t, built.Images()["debian-12"], dir, "/kubeadm", "config", "validate", "--config", "/kubeadm.yaml")...)
	})
}

func TestSystemdAnalyzeVerify(t *testing.T) {
	images := sandbox(t).Images()
	for image, paths := range map[string][]string{"debian-12": cloudConfigs(t), "flatcar-stand-in": ignitionConfigs(t)} {
		checkEach(t, paths, "Type=oneshot", "Type=one-shot", func(path string) string {
			disk := unpack(t, path)
			disk.addDownloads()
			return complaint(t, "", inImage(t, images[image], disk.dir, append([]string{"systemd-analyze", "verify", "--man=no"}, disk.units()...)...)...)
		})
	}
}

func TestShellcheck(t *testing.T) {
	// Most scripts are the same on every OS.
	said := map[string]string{}
	checkEach(t, append(cloudConfigs(t), ignitionConfigs(t)...), `"$KCL_DEST"`, "$KCL_DEST", func(path string) (all string) {
		disk := unpack(t, path)
		for name, text := range disk.files {
			if _, checked := said[text]; !checked && strings.HasPrefix(text, "#!/bin/sh") {
				// On a node, a sourced script has another name than in the repository.
				said[text] = complaint(t, "", "shellcheck", "--exclude=SC1091", filepath.Join(disk.dir, name))
			}
			all += said[text]
		}
		return all
	})
}
