// Command kcl makes Kubernetes and Swarm clusters on OpenStack.
package main

import (
	"os"

	"example.com/kcl/internal/cli"
)

func main() { os.Exit(cli.Main()) }
