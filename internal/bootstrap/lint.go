package bootstrap

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

// Lint finds mistakes that would otherwise show only on a booted node.
func (c Config) Lint() error {
	var errs []error
	paths := map[string]bool{}
	for _, f := range c.AllFiles() {
		if paths[f.Path] {
			errs = append(errs, fmt.Errorf("%s would be written twice", f.Path))
		}
		paths[f.Path] = true
		if !f.Secret && strings.Contains(f.Content, "PRIVATE KEY-----") {
			errs = append(errs, fmt.Errorf("%s holds a private key, and would put it in user-data", f.Path))
		}
	}
	for _, f := range c.AllFiles() {
		for dir := path.Dir(f.Path); len(dir) > 1; dir = path.Dir(dir) {
			if paths[dir] {
				return errors.Join(append(errs, fmt.Errorf("%s would be both a file and the folder of %s", dir, f.Path))...)
			}
		}
	}
	for _, u := range c.Units {
		errs = append(errs, u.lint(paths))
	}
	return errors.Join(errs...)
}

func (u Unit) lint(paths map[string]bool) error {
	options, err := unit.DeserializeOptions(strings.NewReader(u.Content))
	if err != nil {
		return fmt.Errorf("%s is not a valid unit: %w", u.Name, err)
	}
	if u.Enable && !slices.ContainsFunc(options, func(o *unit.UnitOption) bool { return o.Section == "Install" }) {
		return fmt.Errorf("%s is enabled but has no [Install] section, so it would never start", u.Name)
	}
	for _, o := range options {
		optional := strings.HasPrefix(o.Value, "-") || strings.Contains(o.Value, "%")
		if o.Name == "EnvironmentFile" && !optional && !paths[o.Value] {
			return fmt.Errorf("%s reads %s, which nothing writes", u.Name, o.Value)
		}
	}
	return nil
}
