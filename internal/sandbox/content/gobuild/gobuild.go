// Package gobuild compiles the binaries that nodes download and that no
// package offers in the right version. Sources come from the Go module proxy.
//
// etcd and its tools, age, flanneld, CoreDNS and pause are built from one module,
// whose go.mod and go.sum are _module/pins.mod and pins.sum. It uses the flags and
// dependency versions of kcl itself, so that Go's build cache already holds
// most of what they import. Kubernetes, crictl and kube-router share their
// dependencies in the same way; see [Kubernetes].
//
// # Updating the pins
//
// After changing a version in this package, or when TestPinsMatchKcl fails,
// run this at the top of the checkout and do what it prints:
//
//	go run ./internal/sandbox/content/gobuild/repin
//
// A new flannel also needs flannelSum, the "Sum" of `go mod download -json`.
package gobuild

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"example.com/kcl/internal/sandbox/content/cache"
)

// The versions that are built, without a leading v.
const (
	EtcdVersion       = "3.6.17"
	FlannelVersion    = "0.28.11"
	CoreDNSVersion    = "1.14.7"
	AgeVersion        = "1.3.2"
	ContainerdVersion = "2.3.8"
)

const (
	etcdModule    = "go.etcd.io/etcd/server/v3"
	etcdctlModule = "go.etcd.io/etcd/etcdctl/v3"
	etcdutlModule = "go.etcd.io/etcd/etcdutl/v3"
	ageModule     = "filippo.io/age"
	coreDNSModule = "github.com/coredns/coredns"

	// A directory that holds a go.mod cannot be embedded, hence the other names.
	moduleDir = "_module"
	pinsMod   = "pins.mod"
	pinsSum   = "pins.sum"

	// noDWARF saves the compiler the debug information that the linker would drop.
	noDWARF = "-gcflags=all=-dwarf=false"
)

//go:embed all:_module
var moduleFiles embed.FS

// Binaries is a directory with etcd, etcdctl, etcdutl, age, flanneld, coredns and pause.
func Binaries() *cache.Part {
	return &cache.Part{
		Name:   "go-programs",
		Title:  "etcd, flanneld and CoreDNS",
		Recipe: append([]string{"1", runtime.GOARCH, flannelSum, droppedBackends}, moduleText()...),
		Tools:  Tools(),
		Build:  buildBinaries,
	}
}

func mainPackages() []string {
	return []string{etcdModule, etcdctlModule, etcdutlModule, ageModule + "/cmd/age", flannelModule, "./coredns", "./pause"}
}

// buildBinaries uses one go command, as several would each compile what they share.
func buildBinaries(ctx context.Context, job *cache.Job) error {
	if err := writeModule(ctx, job); err != nil {
		return err
	}
	build := goCommand("build", "-mod=readonly", "-trimpath", "-buildvcs=false", "-o", job.Out,
		"-ldflags=-s -w -X "+flannelModule+"/pkg/version.Version=v"+FlannelVersion)
	build.Args = append(build.Args, mainPackages()...)
	if err := job.Run(ctx, build); err != nil {
		return err
	}
	return errors.Join(rename(job.Out, "server", "etcd"), rename(job.Out, "flannel", "flanneld"))
}

// writeModule makes the job's scratch directory the pinned module.
func writeModule(ctx context.Context, job *cache.Job) error {
	if err := copyFlannel(ctx, job); err != nil {
		return err
	}
	files, err := fs.Sub(moduleFiles, moduleDir)
	if err != nil {
		return err
	}
	if err := os.CopyFS(job.Scratch, files); err != nil {
		return err
	}
	return errors.Join(rename(job.Scratch, pinsMod, "go.mod"), rename(job.Scratch, pinsSum, "go.sum"))
}

// moduleText returns the name and text of every embedded file.
func moduleText() []string {
	var text []string
	_ = fs.WalkDir(moduleFiles, ".", func(path string, _ fs.DirEntry, _ error) error {
		data, _ := moduleFiles.ReadFile(path) // fails only for a directory
		text = append(text, path, string(data))
		return nil
	})
	return text
}

// Containerd is a directory with containerd, containerd-shim-runc-v2 and ctr of
// ContainerdVersion. Few runs need it, so it stays out of the pinned module
// and gets the dependency versions that its own release has.
func Containerd() *cache.Part {
	const module = "github.com/containerd/containerd/v2"
	return &cache.Part{
		Name:   "containerd",
		Title:  "containerd " + ContainerdVersion,
		Recipe: []string{"1", runtime.GOARCH, ContainerdVersion},
		Tools:  Tools(),
		Build: func(ctx context.Context, job *cache.Job) error {
			job.Announce("Compiling containerd, which takes several minutes the first time")
			install := goCommand("install", "-trimpath", "-tags=no_btrfs",
				"-ldflags=-s -w -X "+module+"/version.Version=v"+ContainerdVersion)
			for _, binary := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
				install.Args = append(install.Args, module+"/cmd/"+binary+"@v"+ContainerdVersion)
			}
			install.Env = append(install.Env, "GOBIN="+job.Out)
			return job.Run(ctx, install)
		},
	}
}

// Tools returns what compiling needs on the host.
func Tools() []cache.Tool {
	return []cache.Tool{{Name: "go", Source: "Go 1.26 or newer from https://go.dev/dl and put it on PATH"}}
}

func goCommand(args ...string) cache.Command {
	return cache.Command{
		Args: append([]string{"go"}, args...),
		Env:  []string{"CGO_ENABLED=0", "GOWORK=off", "GOOS=linux", "GOARCH=" + runtime.GOARCH},
	}
}

func rename(dir, from, to string) error {
	return os.Rename(filepath.Join(dir, from), filepath.Join(dir, to))
}
