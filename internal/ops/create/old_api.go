package create

import (
	"context"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
)

// Plan goes when its last callers have moved to PlanFile.
func Plan(ctx context.Context, env session.Env, file clusterfile.Document, opts preflight.Options) (*operation.Operation, error) {
	op, _, err := PlanFile(ctx, env, file, opts)
	return op, err
}
