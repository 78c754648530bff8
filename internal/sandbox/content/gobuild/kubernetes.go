package gobuild

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"

	"example.com/kcl/internal/sandbox/content/cache"
)

// KubernetesModule is the path of Kubernetes' Go module.
const KubernetesModule = "k8s.io/kubernetes"

// Kubernetes is a Go module in a job's scratch directory that requires one release of Kubernetes.
// Everything that is compiled in such a module shares its packages through Go's build cache.
type Kubernetes struct {
	// Source is the read-only directory of Kubernetes' source.
	Source string

	job      *cache.Job
	version  string
	upstream *modfile.File
}

// OpenKubernetes downloads the source of a release such as 1.37.3, and writes the module.
func OpenKubernetes(ctx context.Context, job *cache.Job, version string) (*Kubernetes, error) {
	source, err := downloadModule(ctx, job, KubernetesModule, version)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(source.Dir, "go.mod"))
	if err != nil {
		return nil, err
	}
	upstream, err := modfile.Parse("Kubernetes' go.mod", text, nil)
	if err != nil {
		return nil, err
	}
	k := &Kubernetes{Source: source.Dir, job: job, version: version, upstream: upstream}
	return k, k.writeGoMod("")
}

func (k *Kubernetes) writeGoMod(more string) error {
	return os.WriteFile(filepath.Join(k.job.Scratch, "go.mod"), []byte(kubernetesGoMod(k.version, k.upstream)+more), 0o644)
}

// kubernetesGoMod replaces each staging module, which Kubernetes takes from its own tree, with its published copy.
func kubernetesGoMod(version string, upstream *modfile.File) string {
	var text strings.Builder
	fmt.Fprintf(&text, "module example.com/kubernetes\ngo %s\nrequire %s v%s\n", goVersion, KubernetesModule, version)
	for _, r := range upstream.Replace {
		if strings.HasPrefix(r.New.Path, "./staging/") {
			fmt.Fprintf(&text, "replace %[1]s => %[1]s v0.%s\n", r.Old.Path, strings.TrimPrefix(version, "1."))
		}
	}
	return text.String()
}

// Build compiles main packages into the job's output directory. Each of variables is a NAME=VALUE for the linker.
func (k *Kubernetes) Build(ctx context.Context, packages []string, variables ...string) error {
	return k.job.Run(ctx, k.command([]string{"build", "-o", k.job.Out}, packages, variables))
}

// BuildTest compiles the tests of a package into the job's output directory.
func (k *Kubernetes) BuildTest(ctx context.Context, pkg string) error {
	return k.job.Run(ctx, k.command([]string{"test", "-c", "-vet=off", "-o", k.job.Out + "/"}, []string{pkg}, nil))
}

func (k *Kubernetes) command(verb, packages, variables []string) cache.Command {
	minor, _, _ := strings.Cut(strings.TrimPrefix(k.version, "1."), ".")
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		variables = append(variables, pkg+".gitVersion=v"+k.version, pkg+".gitMajor=1", pkg+".gitMinor="+minor)
	}
	command := goCommand(verb...)
	command.Args = append(command.Args, "-mod=mod", "-trimpath", "-buildvcs=false", noDWARF, "-ldflags=-s -w -X "+strings.Join(variables, " -X "))
	command.Args = append(command.Args, packages...)
	return command
}

// include adds a copy of another module that takes Kubernetes' version of every dependency that both have.
func (k *Kubernetes) include(ctx context.Context, module, version string) error {
	source, err := downloadModule(ctx, k.job, module, version)
	if err != nil {
		return err
	}
	dir := filepath.Join(k.job.Scratch, "included")
	if err := os.CopyFS(dir, os.DirFS(source.Dir)); err != nil {
		return err
	}
	err = rewrite(filepath.Join(dir, "go.mod"), func(goMod []byte) ([]byte, error) { return withoutShared(goMod, k.upstream) })
	if err != nil {
		return err
	}
	return k.writeGoMod(fmt.Sprintf("require %[1]s v%s\nreplace %[1]s => ./included\n", module, version))
}

// withoutShared removes from a go.mod the requirements that other has too.
func withoutShared(goMod []byte, other *modfile.File) ([]byte, error) {
	file, err := modfile.Parse("go.mod", goMod, nil)
	if err != nil {
		return nil, err
	}
	for _, r := range other.Require {
		if err := file.DropRequire(r.Mod.Path); err != nil {
			return nil, err
		}
	}
	// Whichever patch release of Go built kcl will do.
	if err := file.AddGoStmt(goVersion); err != nil {
		return nil, err
	}
	file.Cleanup()
	return file.Format()
}
