//go:build linux && long

// Package long boots Debian with its own kernel under QEMU's software emulation.
// That shows what containers cannot: a disk, swap, kernel modules and cgroup v2.
package long

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/content"
	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/testkit/sealed"
)

// patience is the deadline of any one command or wait. It allows for emulation on a busy machine.
const patience = time.Hour

func TestMain(m *testing.M) {
	if !sealed.Inside() {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		_, err := gather(ctx)
		stop()
		if err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(sealed.Run(m))
}

// supplies are all that the tests need from the network.
type supplies struct {
	// image is Debian 12, unless a test chooses debian13.
	image, debian13 image
	// debian13Err is why that image could not be built, which fails only its own test.
	debian13Err error
	content     *content.Content
	// sandboxCache is the directory that holds content.
	sandboxCache string
}

// gather fetches and builds what the caches lack.
func gather(ctx context.Context) (supplies, error) {
	caches, err := os.UserCacheDir()
	if err != nil {
		return supplies{}, err
	}
	s := supplies{sandboxCache: os.Getenv("KCL_SANDBOX_CACHE")}
	if s.sandboxCache == "" {
		s.sandboxCache = filepath.Join(caches, "kcl", "sandbox")
	}
	if s.content, err = content.Build(ctx, content.Options{Cache: s.sandboxCache, Progress: os.Stderr}); err != nil {
		return supplies{}, err
	}
	key, err := os.ReadFile(filepath.Join(s.content.Images()["debian-12"], mirrorKey))
	if err != nil {
		return supplies{}, fmt.Errorf("read the key of the sandbox's apt repository: %w", err)
	}
	store := cache.Store(filepath.Join(caches, "kcl", "long"))
	if s.image, err = buildImage(ctx, store, debian12(), key); err != nil {
		return supplies{}, err
	}
	s.debian13, s.debian13Err = buildImage(ctx, store, debian13(), key)
	return s, nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually retries until try returns "", which otherwise says what is awaited.
func eventually(t *testing.T, try func() string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Second) {
		awaited := try()
		if awaited == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %s on %s", patience, awaited)
		}
	}
}
