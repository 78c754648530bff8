package operation

import (
	"strings"
	"testing"

	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

func TestIdentifyDecidesBetweenClustersOfOneName(t *testing.T) {
	for name, c := range map[string]struct {
		local, selected, inCloud string
		wantID, wantErr          string
		keepsState               bool
	}{
		"the only one":             {inCloud: "a", wantID: "a"},
		"none":                     {},
		"two, and no state":        {inCloud: "a b", wantErr: "2 clusters named demo"},
		"the state's":              {local: "b", inCloud: "a b", wantID: "b", keepsState: true},
		"the state's, though gone": {local: "b", inCloud: "a", wantID: "b", keepsState: true},
		"another than the state's": {local: "b", selected: "a", inCloud: "a b", wantID: "a"},
		"an ID that is not there":  {selected: "c", inCloud: "a", wantErr: "has no resources of"},
	} {
		home := state.Home(t.TempDir())
		f := &Finder{Op: New(session.Env{Home: home}, plan.Delete, "demo", true), Project: &session.Project{}}
		if f.Selected.ID.Value = c.selected; c.local != "" {
			f.State = home.Draft(state.Cluster{Name: "demo", ID: c.local})
		}
		found := map[string]resource.Resources{}
		for _, id := range strings.Fields(c.inCloud) {
			found[id] = resource.Resources{}
		}
		err := f.Identify(found)
		if (err != nil) != (c.wantErr != "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("%s: the error is %v", name, err)
		}
		if f.Owner.ID != c.wantID || (f.State != nil) != c.keepsState {
			t.Errorf("%s: the ID is %q, and the state is kept: %t", name, f.Owner.ID, f.State != nil)
		}
	}
}
