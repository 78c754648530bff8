package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/sandbox"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for the cloud, so the default, one for each CPU, is too few.
	_ = flag.Set("test.parallel", "12")
	// They also allocate much and keep little, so collecting garbage less often saves CPU.
	debug.SetGCPercent(400)
	testscript.Main(withEmptyHome{m}, map[string]func(){"kcl": func() { os.Exit(Main()) }})
}

// withEmptyHome hides the user's registry logins, which are looked up through the process's own environment.
type withEmptyHome struct{ m *testing.M }

func (w withEmptyHome) Run() int {
	home := sure(os.MkdirTemp("", "kcl-home"))
	defer os.RemoveAll(home)
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		if err := os.Setenv(variable, home); err != nil {
			panic(err)
		}
	}
	return w.m.Run()
}

// TestScripts runs kcl as a process. In a script, `exits CODE ARGS...` runs kcl
// and demands that exit code.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "../../testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("KCL_HOME", filepath.Join(env.WorkDir, "state"))
			env.Setenv("KCL_SANDBOX_HOME", filepath.Join(env.WorkDir, "sandbox"))
			// A script that fails must not leave its sandbox running.
			env.Defer(func() {
				_ = sandbox.Sandbox{Home: env.Getenv("KCL_SANDBOX_HOME")}.Down(context.Background(), io.Discard)
			})
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec("kcl", args[1:]...); fmt.Sprint(err) != "exit status "+args[0] {
					ts.Fatalf("got %v", err)
				}
			},
		},
	})
}

func TestExamplesAndTheDocsClusterFilesAreValid(t *testing.T) {
	t.Parallel()
	env := map[string]string{"KCL_HOME": t.TempDir(), "OS_CLIENT_CONFIG_FILE": os.DevNull}
	examples, _ := filepath.Glob("../../examples/*.yaml")
	for _, example := range examples {
		run(env, "validate", "-f", example).is(t, 0, "is valid")
	}
	pages, _ := filepath.Glob("../../docs/*.md")
	// The other blocks are a clouds.yaml or Kubernetes objects.
	otherYAML := regexp.MustCompile(`(?m)^(clouds:|apiVersion: (apps/)?v1)$`)
	inDocs := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range strings.Split(string(text), "```yaml\n")[1:] {
			if file, _, _ := strings.Cut(block, "```"); !otherYAML.MatchString(file) {
				run(env, "validate", "-f", withLocalFiles(t, file)).is(t, 0)
				inDocs++
			}
		}
	}
	if len(examples) == 0 || inDocs == 0 {
		t.Errorf("found %d examples and %d files in the docs", len(examples), inDocs)
	}
}

// withLocalFiles saves a cluster file beside the files that it names, and returns its path.
func withLocalFiles(t *testing.T, file string) string {
	pair, err := pki.NewCA("example")
	if err != nil {
		t.Fatal(err)
	}
	dir, files := t.TempDir(), map[string]string{"cluster.yaml": file}
	for _, named := range regexp.MustCompile(`(?:from|File): ([\w./]+)`).FindAllStringSubmatch(file, -1) {
		files[named[1]] = cmp.Or(map[string]string{".crt": pair.Cert, ".key": pair.Key}[filepath.Ext(named[1])], "A=b\n")
	}
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "cluster.yaml")
}
