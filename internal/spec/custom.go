package spec

import (
	"slices"
	"strconv"
	"strings"
)

// Custom is the user's own bootstrap, for the cluster or for a pool.
type Custom struct {
	Files  []File            `json:"files,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Taints []string          `json:"taints,omitempty"`
}

// File is a user's file.
type File struct {
	Path    string `json:"path"`
	Content string `json:"content" read:"exact"`
	Mode    string `json:"mode"`
}

// Permissions parses the file's mode.
func (f File) Permissions() (uint32, error) {
	mode, err := strconv.ParseUint(strings.TrimPrefix(f.Mode, "0o"), 8, 9)
	return uint32(mode), err
}

// over adds a pool's to the cluster's.
func (c Custom) over(base Custom) Custom {
	c.Files = slices.Concat(base.Files, c.Files)
	return c
}
