package gobuild

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"example.com/kcl/internal/sandbox/content/cache"
)

const goVersion = "1.26.0"

// versions maps module paths to versions.
type versions map[string]string

func binaryVersions() versions {
	return versions{
		etcdModule:    "v" + EtcdVersion,
		etcdctlModule: "v" + EtcdVersion,
		etcdutlModule: "v" + EtcdVersion,
		ageModule:     "v" + AgeVersion,
		flannelModule: "v" + FlannelVersion,
		coreDNSModule: "v" + CoreDNSVersion,
	}
}

// Repin resolves the pinned module again, starting from the versions in kcl's
// go.mod, and writes the result to this package's source directory. It returns,
// as MODULE@VERSION, the pins that had to be newer than kcl's.
func Repin(ctx context.Context, kclGoMod, sourceDir string, log io.Writer) ([]string, error) {
	kcl, err := readVersions(kclGoMod)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "kcl-repin-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	job := &cache.Job{Scratch: scratch, Log: log}
	if err := writeModule(ctx, job); err != nil {
		return nil, err
	}

	pins := maps.Clone(kcl)
	maps.Copy(pins, binaryVersions())
	// The first round picks versions; the second leaves out what only kcl uses.
	for range 2 {
		if pins, err = resolve(ctx, job, pins); err != nil {
			return nil, err
		}
	}
	target := filepath.Join(sourceDir, moduleDir)
	return drift(pins, kcl), errors.Join(
		copyFile(filepath.Join(scratch, "go.mod"), filepath.Join(target, pinsMod)),
		copyFile(filepath.Join(scratch, "go.sum"), filepath.Join(target, pinsSum)))
}

// resolve writes a go.mod that requires wanted, lets Go complete it, and
// returns the modules that the binaries import. `go mod tidy` would also fetch
// what their tests and other operating systems need.
func resolve(ctx context.Context, job *cache.Job, wanted versions) (versions, error) {
	err := errors.Join(
		os.WriteFile(filepath.Join(job.Scratch, "go.mod"), formatGoMod(wanted), 0o644),
		os.WriteFile(filepath.Join(job.Scratch, "go.sum"), nil, 0o644))
	if err != nil {
		return nil, err
	}
	used := versions{}
	for _, arch := range []string{"amd64", "arm64"} {
		list := goCommand("list", "-mod=mod", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}{{end}}{{end}}")
		list.Args = append(list.Args, mainPackages()...)
		list.Env = append(list.Env, "GOARCH="+arch)
		out, err := job.Output(ctx, list)
		if err != nil {
			return nil, err
		}
		for module := range strings.FieldsSeq(out) {
			path, version, _ := strings.Cut(module, "@")
			used[path] = version
		}
	}
	return used, nil
}

func formatGoMod(required versions) []byte {
	text := []byte("// Written by the repin command; see the documentation of package gobuild.\n\n")
	text = fmt.Appendf(text, "module example.com/kcl-sandbox-programs\n\ngo %s\n\n", goVersion)
	text = fmt.Appendf(text, "replace %s => ./%s\n\nrequire (\n", flannelModule, flannelDir)
	for _, path := range slices.Sorted(maps.Keys(required)) {
		text = fmt.Appendf(text, "\t%s %s\n", path, required[path])
	}
	return append(text, ")\n"...)
}

// drift lists the pins of modules that other has in another version.
func drift(pins, other versions) []string {
	var list []string
	for _, path := range slices.Sorted(maps.Keys(pins)) {
		if version, shared := other[path]; shared && version != pins[path] {
			list = append(list, path+"@"+pins[path])
		}
	}
	return list
}

func readVersions(goMod string) (versions, error) {
	text, err := os.ReadFile(goMod)
	if err != nil {
		return nil, err
	}
	file, err := modfile.Parse(goMod, text, nil)
	if err != nil {
		return nil, err
	}
	required := versions{}
	for _, r := range file.Require {
		required[r.Mod.Path] = r.Mod.Version
	}
	return required, nil
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o644)
}
