package lifecycle

import (
	"maps"
	"slices"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// tellDifferences adds to the plan what the cluster file and its local files change, compared with the record from before.
func (c *change) tellDifferences(before state.Cluster) {
	for _, d := range spec.Diff(before.Spec, c.store.Cluster().Spec) {
		c.tell(changeOf(d))
	}
	c.tellLocalFiles(before.Local)
}

func changeOf(d spec.Difference) Change {
	switch {
	case d.Old == "":
		return Change{Sign: Adds, Subject: d.Field, Text: d.New}
	case d.New == "":
		return Change{Sign: Removes, Subject: d.Field, Text: d.Old}
	}
	return Change{Sign: Alters, Subject: d.Field, Text: d.Old + " → " + d.New}
}

func (c *change) tellLocalFiles(before map[string]state.LocalFile) {
	now := c.store.Cluster().Local
	for _, key := range slices.Sorted(maps.Keys(now)) {
		if old, known := before[key]; known && old.SHA256 != now[key].SHA256 {
			c.tell(Change{Sign: Alters, Subject: key, Text: "its content has changed"})
		}
	}
}
