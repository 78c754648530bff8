package provision

import (
	"cmp"
	"context"
	"fmt"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// maxReplacements bounds how often one run replaces something that fails to build.
const maxReplacements = 2

// replacements counts the servers, volumes or load balancers that one step has replaced because they failed to build.
type replacements struct {
	// requested is true once this run has requested a resource.
	requested bool
	replaced  int
	// hint precedes the advice. advice, if set, replaces the default advice, which is for a server.
	hint, advice string
}

// replace deletes a resource that failed before it held any data, so that the step creates another. The last one stays for the user to inspect.
func (r *replacements) replace(what, fault string, remove func(context.Context) error) (engine.Verdict, error) {
	if !r.requested {
		return engine.Change(fmt.Sprintf("remove %s, which failed to build: %s", what, fault), remove), nil
	}
	if r.replaced == maxReplacements {
		return engine.Verdict{}, failure.New(failure.Failed, "%s failed to build %d times: %s", what, maxReplacements+1, fault).
			WithFix("%s%s", r.hint, cmp.Or(r.advice, "Fix the cause, or choose another flavor, image or zone. Then run the same command again, which replaces it."))
	}
	summary := fmt.Sprintf("replace %s (%d of %d), which failed to build: %s", what, r.replaced+1, maxReplacements, fault)
	return engine.Change(summary, func(ctx context.Context) error {
		err := remove(ctx)
		if err == nil {
			r.replaced++
		}
		return err
	}), nil
}
