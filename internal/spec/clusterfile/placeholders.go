package clusterfile

import (
	"fmt"
	"maps"
	"slices"

	"example.com/kcl/internal/spec"
)

// namedText is the content of a file, a unit or a drop-in.
type namedText struct {
	// pool is empty for a text of the whole cluster. name is a path or a unit's name.
	pool, name, field string
	secret            bool
	content           *string
}

// withTexts returns a copy of the cluster and its texts, through which the copy can be modified.
func withTexts(c *spec.Cluster) (*spec.Cluster, []namedText) {
	var texts []namedText
	pools := []string{""}
	for _, pool := range c.Pools() {
		pools = append(pools, pool.Name)
	}
	copied := c.WithCustom(func(custom spec.Custom) spec.Custom {
		texts, pools = append(texts, textsOf(custom, pools[0])...), pools[1:]
		return custom
	})
	return copied, texts
}

func textsOf(c spec.Custom, pool string) (texts []namedText) {
	for i, f := range c.Files {
		texts = append(texts, namedText{pool, f.Path, f.Field, f.Secret, &c.Files[i].Content})
	}
	for i, u := range c.Units {
		texts = append(texts, namedText{pool, u.Name, u.Field, false, &c.Units[i].Content})
		c.Units[i].DropIns = slices.Clone(u.DropIns)
		for j, d := range u.DropIns {
			texts = append(texts, namedText{pool, u.Name + "/" + d.Name, fmt.Sprintf("%s.dropIns[%d]", u.Field, j), false, &c.Units[i].DropIns[j].Content})
		}
	}
	return texts
}

// HideSecretFiles returns a copy that has Placeholder for the content of secret files, and of the fields that are named.
func HideSecretFiles(c *spec.Cluster, fields []string) (_ *spec.Cluster, hides bool) {
	copied, hides := HideTexts(c, spec.Placeholder, func(field string) bool { return slices.Contains(fields, field) })
	return unnumbered(copied), hides
}

// HideTexts returns a copy that has the placeholder for the content of secret files, and of the files, units and drop-ins whose fields match.
func HideTexts(c *spec.Cluster, placeholder string, matches func(field string) bool) (_ *spec.Cluster, hides bool) {
	copied, texts := withTexts(c)
	for _, t := range texts {
		if *t.content != "" && (t.secret || matches(t.field)) {
			*t.content, hides = placeholder, true
		}
	}
	return copied, hides
}

// restoreTexts puts the saved file's text where this one has Placeholder.
func restoreTexts(r *Resolved, saved *spec.Cluster) error {
	filled, texts := withTexts(r.Cluster)
	if texts = slices.DeleteFunc(texts, func(t namedText) bool { return *t.content != spec.Placeholder }); len(texts) == 0 {
		return nil
	}
	_, known := withTexts(saved)
	var problems Problems
	for _, t := range texts {
		if *t.content = savedText(t, known); *t.content == spec.Placeholder {
			problems = append(problems, r.Problem(t.field+".content", "this is a placeholder for text that `kcl config` left out, and the cluster's state has no matching text",
				"Write the text itself, which `kcl config --show-secrets` prints. A secret file must keep its path, and `secret: true`."))
		}
	}
	if len(problems) > 0 {
		return problems.badInput()
	}
	*r.Cluster = *unnumbered(filled)
	return nil
}

// savedText prefers the text of the same pool. It falls back to that of other pools if they all agree, as when a pool is copied.
func savedText(t namedText, known []namedText) string {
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
		return spec.Placeholder
	}
	return slices.Collect(maps.Keys(others))[0]
}

// unnumbered clears the fields that WithCustom sets, which would make equal items differ.
func unnumbered(c *spec.Cluster) *spec.Cluster {
	return c.WithCustom(func(custom spec.Custom) spec.Custom {
		for i := range custom.Files {
			custom.Files[i].Field = ""
		}
		for i := range custom.Units {
			custom.Units[i].Field = ""
		}
		for _, commands := range [][]spec.Command{custom.PreBootstrap, custom.PostBootstrap} {
			for i := range commands {
				commands[i].Field = ""
			}
		}
		return custom
	})
}

// RestoreSecrets replaces each placeholder in the file with the text from the saved file. The key is the one that HideCredentials was given.
func (r *Resolved) RestoreSecrets(saved *spec.Cluster, key string) error {
	if err := restoreTexts(r, saved); err != nil {
		return err
	}
	return restoreCredentials(r, saved, key)
}
