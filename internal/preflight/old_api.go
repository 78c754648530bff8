package preflight

import (
	"context"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/session"
)

// Choose goes when its last caller has moved to ForChange.
func (r *Result) Choose(ctx context.Context, _ session.Env, op *operation.Operation, _ Options) error {
	checked, err := ForChange(ctx, op, r.Site, r.Existing, Request{File: r.File, Dir: r.Dir, Changing: r.Changing, RereadsFiles: r.RereadsFiles, KeepsAddons: r.KeepsAddons})
	if err == nil {
		checked.Dir, checked.Changing, checked.RereadsFiles = r.Dir, r.Changing, r.RereadsFiles
		*r = *checked
	}
	return err
}
