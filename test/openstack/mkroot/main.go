//go:build linux && openstack

// Command mkroot builds the root that the real services run in, unless the
// cache has it, and prints its directory.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"example.com/kcl/internal/sandbox/content/cache"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: mkroot CACHE-DIRECTORY")
		os.Exit(2)
	}
	store, part := cache.Store(os.Args[1]), root()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := store.Build(ctx, os.Stderr, part)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(store.Dir(part))
}
