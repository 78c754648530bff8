package kubeapi

import (
	"context"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/testkit/kubefake"
)

func TestOnlyEndedPodsOfDaemonSetsAreRemoved(t *testing.T) {
	const failed = `, "status": {"phase": "Failed", "reason": "Terminated"}`
	s := newStore(t, map[string]string{})
	s.addPod("stopped", kubefake.OwnedByDaemonSet, failed)
	s.addPod("runs", kubefake.OwnedByDaemonSet, `, "status": {"phase": "Running"}`)
	s.addPod("deleted", kubefake.OwnedByDaemonSet+`, "deletionTimestamp": "2026-01-01T00:00:00Z"`, failed)
	s.addPod("job", "", failed)
	s.Expect(func(ctx context.Context) (engine.Verdict, error) { return s.EndedDaemonsRemoved(ctx, "n") }, "", "DELETE stopped")
}
