package cache

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Tool is something that a build needs on the host.
type Tool struct {
	// Name is a binary on PATH, or the absolute path of a file.
	Name string
	// Package is the Debian package that has it.
	Package string
	// Source says where to get it when no package will do.
	Source string
}

func (t Tool) present() bool {
	if filepath.IsAbs(t.Name) {
		_, err := os.Stat(t.Name)
		return err == nil
	}
	_, err := exec.LookPath(t.Name)
	return err == nil
}

// checkHost names all that the host lacks at once, before any work starts.
func checkHost(parts []*Part) error {
	var absent []Tool
	var needsRoot error
	for _, p := range parts {
		for _, tool := range p.Tools {
			if !tool.present() && !slices.Contains(absent, tool) {
				absent = append(absent, tool)
			}
		}
		if p.NeedsRoot && os.Geteuid() != 0 {
			needsRoot = fmt.Errorf("only root can build %s; run the command again with sudo", p.Title)
		}
	}
	return errors.Join(needsRoot, absentError(absent))
}

func absentError(tools []Tool) error {
	if len(tools) == 0 {
		return nil
	}
	var names, packages, advice []string
	for _, tool := range tools {
		names = append(names, tool.Name)
		if tool.Package != "" {
			packages = append(packages, tool.Package)
		} else {
			advice = append(advice, "install "+tool.Source)
		}
	}
	if len(packages) > 0 {
		advice = append(advice, "run: apt-get install "+strings.Join(packages, " "))
	}
	return fmt.Errorf("cannot build the sandbox's content: this machine lacks %s; %s",
		strings.Join(names, ", "), strings.Join(advice, ", and "))
}
