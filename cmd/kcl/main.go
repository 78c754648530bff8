// Command kcl makes Kubernetes clusters on OpenStack.
package main

import (
	"os"

	"example.com/kcl/internal/cli"
)

func main() { os.Exit(cli.Main()) }
