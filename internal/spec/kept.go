package spec

import (
	"fmt"
	"maps"
	"slices"

	"example.com/kcl/internal/failure"
)

// Kept stands, in a printed file, for text that holds a secret and stays in the cluster's state.
const Kept = "# kept in the state"

// text is the content of a file, a unit or a drop-in.
type text struct {
	// pool is empty for the whole cluster's. name is a path, or a unit's name.
	pool, name, field string
	secret            bool
	content           *string
}

// withTexts returns a copy of the cluster, and its texts, which may be written to.
func (c *Cluster) withTexts() (*Cluster, []text) {
	var texts []text
	pools := []string{""}
	for _, pool := range c.Pools() {
		pools = append(pools, pool.Name)
	}
	copied := c.WithCustom(func(custom Custom) Custom {
		texts, pools = append(texts, custom.texts(pools[0])...), pools[1:]
		return custom
	})
	return copied, texts
}

func (c Custom) texts(pool string) (texts []text) {
	for i, f := range c.Files {
		texts = append(texts, text{pool, f.Path, f.Field, f.Secret, &c.Files[i].Content})
	}
	for i, u := range c.Units {
		texts = append(texts, text{pool, u.Name, u.Field, false, &c.Units[i].Content})
		c.Units[i].DropIns = slices.Clone(u.DropIns)
		for j, d := range u.DropIns {
			texts = append(texts, text{pool, u.Name + "/" + d.Name, fmt.Sprintf("%s.dropIns[%d]", u.Field, j), false, &c.Units[i].DropIns[j].Content})
		}
	}
	return texts
}

// Keeping returns a copy that has Kept for the content of secret files, and of the fields that are named.
func (c *Cluster) Keeping(fields []string) (_ *Cluster, hides bool) {
	copied, texts := c.withTexts()
	for _, t := range texts {
		if *t.content != "" && (t.secret || slices.Contains(fields, t.field)) {
			*t.content, hides = Kept, true
		}
	}
	return copied.unnumbered(), hides
}

// Recall puts the saved file's text where this one has Kept.
func (r *Resolved) Recall(saved *Cluster) error {
	filled, texts := r.withTexts()
	if texts = slices.DeleteFunc(texts, func(t text) bool { return *t.content != Kept }); len(texts) == 0 {
		return nil
	}
	_, known := saved.withTexts()
	var problems Problems
	for _, t := range texts {
		if *t.content = recalled(t, known); *t.content == Kept {
			problems = append(problems, r.Problem(t.field+".content", "this stands for text that `kcl config` left out, and the cluster's state has none that fits",
				"Write the text itself, which `kcl config --show-secrets` prints. A secret file must keep its path, and `secret: true`."))
		}
	}
	if len(problems) > 0 {
		return failure.New(failure.BadInput, "%w", problems)
	}
	*r.Cluster = *filled.unnumbered()
	return nil
}

// recalled prefers the same pool's text. Another's will do if there is only one, as when a pool is copied.
func recalled(t text, known []text) string {
	others := map[string]bool{}
	for _, old := range known {
		// A secret must not come back in a file that would go in user-data.
		if old.name != t.name || *old.content == "" || old.secret && !t.secret {
			continue
		}
		if old.pool == t.pool {
			return *old.content
		}
		others[*old.content] = true
	}
	if len(others) != 1 {
		return Kept
	}
	return slices.Collect(maps.Keys(others))[0]
}

// unnumbered clears the fields that WithCustom sets, which would make equal items differ.
func (c *Cluster) unnumbered() *Cluster {
	return c.WithCustom(func(custom Custom) Custom {
		for i := range custom.Files {
			custom.Files[i].Field = ""
		}
		for i := range custom.Units {
			custom.Units[i].Field = ""
		}
		for _, commands := range [][]Command{custom.PreBootstrap, custom.PostBootstrap} {
			for i := range commands {
				commands[i].Field = ""
			}
		}
		return custom
	})
}
