// Repin updates the module from which the sandbox builds etcd, flanneld and
// CoreDNS. Run it at the top of the checkout.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/content/gobuild"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	newer, err := gobuild.Repin(ctx, "go.mod", "internal/sandbox/content/gobuild", os.Stderr)
	cancel()
	switch {
	case err != nil:
		fmt.Fprintf(os.Stderr, "cannot update the pins: %v\nRun this at the top of the checkout, with the Go module proxy in reach.\n", err)
		os.Exit(1)
	case len(newer) > 0:
		fmt.Printf("Some pins must be newer than kcl's. Raise kcl's, then run this again:\n\n\tgo get %s\n", strings.Join(newer, " "))
	default:
		fmt.Println("The pins match kcl's go.mod.")
	}
}
