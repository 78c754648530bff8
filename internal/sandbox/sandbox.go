// Package sandbox runs a small OpenStack on this machine, as a detached daemon.
//
// The daemon joins three parts: package api is the cloud's APIs, package
// machine runs its servers, and package content is what they boot and download.
// Commands find the daemon through the files that rundir.go describes.
package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"example.com/kcl/internal/sandbox/content"
	"example.com/kcl/internal/sandbox/machine"
)

// Init must be called first in main. In a server's first process it never returns.
func Init() { machine.Init() }

// Sandbox is the place where one sandbox runs, or would.
type Sandbox struct {
	// Home is the absolute path of the run-time directory. It may hold other things too.
	Home string `json:"home"`
	// Cache is the absolute path of the build cache. Empty means the user's own.
	Cache string `json:"cache,omitempty"`
}

// FromEnvironment returns the sandbox that KCL_SANDBOX_HOME and KCL_SANDBOX_CACHE name, or the default one.
func FromEnvironment() (s Sandbox, err error) {
	if home := os.Getenv("KCL_SANDBOX_HOME"); home != "" {
		s.Home, err = filepath.Abs(home)
	} else {
		s.Home, err = defaultHome()
	}
	if cache := os.Getenv("KCL_SANDBOX_CACHE"); cache != "" && err == nil {
		s.Cache, err = filepath.Abs(cache)
	}
	if err != nil {
		return Sandbox{}, fmt.Errorf("cannot find the sandbox's directories: %w; set KCL_SANDBOX_HOME and KCL_SANDBOX_CACHE to absolute paths", err)
	}
	return s, nil
}

func defaultHome() (string, error) {
	// Servers' disks are overlays, which need a real filesystem; a home directory may not be on one.
	if runtime.GOOS == "linux" && os.Geteuid() == 0 {
		return "/var/lib/kcl-sandbox", nil
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "kcl-sandbox"), nil
	}
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "kcl-sandbox"), err
}

// Build fills the cache with what the options need, and starts nothing.
func (s Sandbox) Build(ctx context.Context, options Options, progress io.Writer) error {
	options, err := options.resolve()
	if err != nil {
		return OptionsError{err}
	}
	_, err = s.content(ctx, options, progress)
	return err
}

func (s Sandbox) content(ctx context.Context, options Options, progress io.Writer) (*content.Content, error) {
	return content.Build(ctx, content.Options{
		Cache: s.Cache, UpstreamContainerd: options.Containerd == UpstreamContainerd, Full: options.Full, Kubernetes: options.Kubernetes,
		BakedImage: options.BakedImage, Load: options.Load, Progress: progress,
	})
}
