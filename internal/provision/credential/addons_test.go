package credential

import (
	"testing"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// A run saves its file before it tries the credential, so an add-on that is on may never have been tried.
func TestAnAddonsServiceIsNewUntilTheAddonHasStarted(t *testing.T) {
	with := func(addons state.Addons) state.Cluster {
		return state.Cluster{Spec: spec.Defaults(), Choices: state.Choices{Addons: addons}}
	}
	wanted := with(state.Addons{CinderCSI: true, Ingress: true})
	for _, c := range []struct {
		before state.Addons
		isNew  bool
	}{
		{state.Addons{}, true},
		{state.Addons{CinderCSI: true, CinderCSIRan: true, Ingress: true}, true},
		{state.Addons{CinderCSI: true, Ingress: true, IngressRan: true}, true},
		{state.Addons{CinderCSI: true, CinderCSIRan: true, Ingress: true, IngressRan: true}, false},
	} {
		if got := NeedsMoreServices(with(c.before), wanted); got != c.isNew {
			t.Errorf("after %+v: got %t", c.before, got)
		}
	}
}
