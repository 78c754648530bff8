package gobuild

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"example.com/kcl/internal/sandbox/content/cache"
)

// BuildModule compiles the binary at the root of a module into the job's output
// directory. Unlike `go install`, it takes a module whose go.mod has replace directives.
func BuildModule(ctx context.Context, job *cache.Job, module, version string) error {
	goMod := fmt.Appendf(nil, "module example.com/program\ngo %s\nrequire %s v%s\n", goVersion, module, version)
	if err := os.WriteFile(filepath.Join(job.Scratch, "go.mod"), goMod, 0o644); err != nil {
		return err
	}
	return job.Run(ctx, goCommand("build", "-mod=mod", "-trimpath", "-buildvcs=false", noDWARF, "-ldflags=-s -w", "-o", job.Out, module))
}

// moduleSource is the answer of `go mod download -json`.
type moduleSource struct{ Dir, Sum string }

func downloadModule(ctx context.Context, job *cache.Job, module, version string) (source moduleSource, err error) {
	out, err := job.Output(ctx, goCommand("mod", "download", "-json", module+"@v"+version))
	if err != nil {
		fmt.Fprintln(job.Log, out) // with -json, the reason goes to standard output
		return source, fmt.Errorf("cannot download the Go module %s@v%s: %w", module, version, err)
	}
	if err := json.Unmarshal([]byte(out), &source); err != nil {
		return source, fmt.Errorf("reading the answer of go mod download: %w", err)
	}
	return source, nil
}
