package gobuild

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/mod/modfile"

	"example.com/kcl/internal/sandbox/content/cache"
)

const (
	flannelModule = "github.com/flannel-io/flannel"
	// flannelSum stands in for go.sum, which does not cover a replaced module.
	flannelSum = "h1:dCnSILFQRGSXojILlQT9Th+9lefUNAL/znZXK9UDNOA="
	flannelDir = "flannel"

	// tencentvpc needs an SDK that not every module proxy serves, udp needs
	// cgo, and ipsec needs strongSwan on the nodes.
	droppedBackends = "tencentvpc|udp|ipsec"

	// flannel asks for a newer etcd than the one to be built, and a module
	// holds one version of each. The others serve its tests, Windows or a
	// dropped backend, and would only raise versions.
	droppedModules = `^(go\.etcd\.io|github\.com/(tencentcloud|bronze1man|onsi|Microsoft))/|^sigs\.k8s\.io/kind$`
)

// copyFlannel puts a trimmed copy of flannel's source in the scratch directory.
func copyFlannel(ctx context.Context, job *cache.Job) error {
	source, err := downloadFlannel(ctx, job)
	if err != nil {
		return err
	}
	dir := filepath.Join(job.Scratch, flannelDir)
	if err := os.CopyFS(dir, os.DirFS(source)); err != nil {
		return err
	}
	if err := rewrite(filepath.Join(dir, "main.go"), dropBackends); err != nil {
		return err
	}
	return rewrite(filepath.Join(dir, "go.mod"), dropRequirements)
}

func downloadFlannel(ctx context.Context, job *cache.Job) (dir string, err error) {
	module, err := downloadModule(ctx, job, flannelModule, FlannelVersion)
	if err != nil {
		return "", err
	}
	if module.Sum != flannelSum {
		return "", fmt.Errorf("the source of flannel %s has the hash %s, not %s; check GOPROXY", FlannelVersion, module.Sum, flannelSum)
	}
	return module.Dir, nil
}

func rewrite(path string, edit func([]byte) ([]byte, error)) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if text, err = edit(text); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

func dropBackends(mainGo []byte) ([]byte, error) {
	imports := regexp.MustCompile(`(?m)^\t_ ".*/pkg/backend/(` + droppedBackends + `)"\n`)
	if !imports.Match(mainGo) {
		return nil, fmt.Errorf("flannel's main.go imports none of the backends %s; update droppedBackends", droppedBackends)
	}
	return imports.ReplaceAll(mainGo, nil), nil
}

// dropRequirements keeps only what flanneld itself imports.
func dropRequirements(goMod []byte) ([]byte, error) {
	file, err := modfile.Parse("flannel's go.mod", goMod, nil)
	if err != nil {
		return nil, err
	}
	dropped := regexp.MustCompile(droppedModules)
	var kept []*modfile.Require
	for _, r := range file.Require {
		if !r.Indirect && !dropped.MatchString(r.Mod.Path) {
			kept = append(kept, &modfile.Require{Mod: r.Mod})
		}
	}
	file.SetRequire(kept)
	// Whichever patch release of Go built kcl will do for flannel too.
	if err := file.AddGoStmt(goVersion); err != nil {
		return nil, err
	}
	file.Cleanup()
	return file.Format()
}
