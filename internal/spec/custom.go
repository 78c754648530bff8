package spec

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const defaultCommandTimeout = 10 * time.Minute

// Custom is what the user adds to the nodes of the cluster or of a pool. In the results of Pools and Nodes, each item's
// Field says where it was written.
type Custom struct {
	Files         []File            `json:"files,omitempty" change:"live" until:"verified"`
	Units         []Unit            `json:"units,omitempty" change:"live" until:"verified"`
	PreBootstrap  []Command         `json:"preBootstrap,omitempty" change:"live" until:"verified"`
	PostBootstrap []Command         `json:"postBootstrap,omitempty" change:"live" until:"verified"`
	Labels        map[string]string `json:"labels,omitempty" change:"live" until:"registration"`
	Taints        []string          `json:"taints,omitempty" engine:"kubernetes" change:"live" until:"registration"`
	Infra
}

// File is a user's file.
type File struct {
	Path    string `json:"path"`
	Content string `json:"content" read:"exact"`
	// From names a local file that holds the content.
	From   string `json:"from,omitempty"`
	Mode   string `json:"mode"`
	Secret bool   `json:"secret,omitempty"`
	Field  string `json:"-"`
}

// Permissions parses the file's mode.
func (f File) Permissions() (uint32, error) {
	mode, err := strconv.ParseUint(strings.TrimPrefix(f.Mode, "0o"), 8, 9)
	return uint32(mode), err
}

// Unit is a user's systemd unit. With no content, it refers to a unit that the node already has.
type Unit struct {
	Name    string `json:"name"`
	Content string `json:"content,omitempty" read:"exact"`
	// If Enabled is nil, the unit is enabled if its content has an [Install] section.
	Enabled *bool    `json:"enabled,omitempty"`
	DropIns []DropIn `json:"dropIns,omitempty"`
	Field   string   `json:"-"`
}

// DropIn adds settings to a unit.
type DropIn struct {
	Name    string `json:"name"`
	Content string `json:"content" read:"exact"`
}

// Command is a script that the user supplies. A cluster file may give just its text.
type Command struct {
	Run     string `json:"run" read:"exact"`
	Timeout string `json:"timeout,omitempty"`
	Field   string `json:"-"`
}

// Deadline is how long the command may take.
func (c Command) Deadline() (time.Duration, error) {
	if c.Timeout == "" {
		return defaultCommandTimeout, nil
	}
	return time.ParseDuration(c.Timeout)
}

// Taint keeps pods off a node.
type Taint struct{ Key, Value, Effect string }

// ParseTaint splits key=value:Effect or key:Effect, and checks nothing.
func ParseTaint(text string) (t Taint) {
	text, t.Effect, _ = strings.Cut(text, ":")
	t.Key, t.Value, _ = strings.Cut(text, "=")
	return t
}

// TaintID returns the key and the effect of a taint. A node can have only one taint with each ID.
func TaintID(text string) string {
	t := ParseTaint(text)
	return t.Key + ":" + t.Effect
}

// at returns a copy in which the Field of each item is set, starting with the prefix.
func (c Custom) at(prefix string) Custom {
	c.Files = numbered(c.Files, prefix+"files", func(f *File) *string { return &f.Field })
	c.Units = numbered(c.Units, prefix+"units", func(u *Unit) *string { return &u.Field })
	c.PreBootstrap = numbered(c.PreBootstrap, prefix+"preBootstrap", func(c *Command) *string { return &c.Field })
	c.PostBootstrap = numbered(c.PostBootstrap, prefix+"postBootstrap", func(c *Command) *string { return &c.Field })
	return c
}

func numbered[T any](items []T, list string, field func(*T) *string) []T {
	items = slices.Clone(items)
	for i := range items {
		*field(&items[i]) = fmt.Sprintf("%s[%d]", list, i)
	}
	return items
}

// PoolPrefix returns the prefix of a pool's fields, given its index in Pools.
func PoolPrefix(i int) string {
	if i == 0 {
		return "controlPlane."
	}
	return fmt.Sprintf("workers[%d].", i-1)
}

// over merges a pool's configuration into the cluster's.
func (c Custom) over(base Custom) Custom {
	files := slices.Clip(base.Files)
	if len(c.Files) > 0 || len(files) == 0 {
		files = override(base.Files, c.Files, func(f File) string { return f.Path })
	}
	return Custom{
		Files:         files,
		Units:         override(base.Units, c.Units, func(u Unit) string { return u.Name }),
		PreBootstrap:  slices.Concat(base.PreBootstrap, c.PreBootstrap),
		PostBootstrap: slices.Concat(base.PostBootstrap, c.PostBootstrap),
		Labels:        mergeLabels(base.Labels, c.Labels),
		Taints:        override(base.Taints, c.Taints, TaintID),
		Infra:         c.Infra.over(base.Infra),
	}
}

func override[T any](base, own []T, key func(T) string) []T {
	taken := map[string]bool{}
	for _, item := range own {
		taken[key(item)] = true
	}
	return slices.Concat(slices.DeleteFunc(slices.Clone(base), func(item T) bool { return taken[key(item)] }), own)
}

func mergeLabels(base, own map[string]string) map[string]string {
	if len(base)+len(own) == 0 {
		return nil
	}
	merged := map[string]string{}
	maps.Copy(merged, base)
	maps.Copy(merged, own)
	return merged
}

// WithCustom returns a copy of the cluster in which edit has replaced the Custom of the cluster and of each pool. The edit may
// modify the items of the lists.
func (c *Cluster) WithCustom(edit func(Custom) Custom) *Cluster {
	edited := new(*c)
	edited.Custom, edited.ControlPlane.Custom = edit(c.Custom.at("")), edit(c.ControlPlane.Custom.at(PoolPrefix(0)))
	edited.Workers = slices.Clone(c.Workers)
	for i, pool := range c.Workers {
		edited.Workers[i].Custom = edit(pool.Custom.at(PoolPrefix(i + 1)))
	}
	return edited
}

// DefaultMode is the mode of a file that does not set one.
func (f File) DefaultMode() string {
	if f.Secret {
		return "0600"
	}
	return "0644"
}
