// Command mkman writes kcl's man pages into a directory.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"

	"example.com/kcl/internal/cli"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: mkman VERSION DIRECTORY")
	}
	root := cli.Commands()
	root.DisableAutoGenTag = true
	root.InitDefaultCompletionCmd()
	if err := doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "kcl " + os.Args[1], Manual: "kcl"}, os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
