package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/cli/console"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
)

func addFileFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVarP(path, "file", "f", "", "the cluster file, or - for standard input")
}

// readFile parses the cluster file, and returns the environment to use it in.
func (a *app) readFile(ctx context.Context, path string) (session.Env, clusterfile.Document, error) {
	env, err := a.env(ctx)
	name, reader := "standard input", a.console.In
	switch {
	case err != nil:
		return env, clusterfile.Document{}, err
	case path == "":
		return env, clusterfile.Document{}, usage("no cluster file was specified").WithFix("Pass -f FILE. The file needs at least name, image and flavor.")
	case path != "-":
		file, err := os.Open(path)
		if err != nil {
			return env, clusterfile.Document{}, failure.New(failure.BadInput, "%w", err).WithFix("Pass -f with the path of a cluster file.")
		}
		defer file.Close()
		name, reader = path, file
	}
	doc, err := console.Await(ctx, func() (clusterfile.Document, error) { return clusterfile.Parse(name, reader) })
	return env, doc, err
}
