package clusterfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

// Explanation describes a key of the cluster file to a user.
type Explanation struct {
	// Key is the key's path. It is empty for the whole file.
	Key     string `json:"key"`
	Help    string `json:"description"`
	Takes   string `json:"takes"`
	Default any    `json:"default,omitempty"`
	// OnApply says what `kcl apply` does if the key has changed.
	OnApply string `json:"onApply,omitempty"`
	// Keys are the keys directly under it.
	Keys []Explanation `json:"keys,omitempty"`
}

// Explain describes the key at a path such as workers.count. The path may have indexes, as in the message about a mistake.
func Explain(path string) (Explanation, error) {
	keys, err := Keys()
	if err != nil {
		return Explanation{}, err
	}
	key, found, rulePath := Key{Help: "The cluster file describes a cluster. It needs at least name, image and flavor.", Form: Section, Keys: keys}, "", ""
	for name := range strings.FieldsFuncSeq(regexp.MustCompile(`\[\d*\]`).ReplaceAllString(path, ""), func(r rune) bool { return r == '.' }) {
		i := slices.IndexFunc(key.Keys, func(k Key) bool { return k.Name == name })
		if i < 0 {
			return Explanation{}, failure.New(failure.BadInput, "the cluster file has no key %q", joinPath(found, name)).WithFix("%s", suggestKey(keys, key, found, name))
		}
		if key.List {
			rulePath += "[]"
		}
		key, found, rulePath = key.Keys[i], joinPath(found, name), joinPath(rulePath, name)
	}
	explained := Explanation{Key: found, Help: key.Help, Takes: key.Takes(), Default: key.Default}
	if rule := spec.RuleFor(rulePath); len(key.Keys) == 0 {
		explained.OnApply = EffectOf(rule)
	}
	for _, inner := range key.Keys {
		explained.Keys = append(explained.Keys, Explanation{Key: inner.Name, Help: inner.Help, Takes: inner.Takes(), Default: inner.Default})
	}
	return explained, nil
}

func joinPath(parent, name string) string { return strings.TrimPrefix(parent+"."+name, ".") }

// suggestKey also looks for the name in the other sections.
func suggestKey(all []Key, parent Key, parentPath, name string) string {
	var names, elsewhere []string
	for _, k := range parent.Keys {
		names = append(names, k.Name)
	}
	for _, section := range all {
		if slices.ContainsFunc(section.Keys, func(k Key) bool { return k.Name == name }) {
			elsewhere = append(elsewhere, joinPath(section.Name, name))
		}
	}
	switch closest := spec.Closest(name, names); {
	case len(elsewhere) > 0 && parentPath == "":
		return "Did you mean " + strings.Join(elsewhere, " or ") + "?"
	case closest != "":
		return "Did you mean " + joinPath(parentPath, closest) + "?"
	}
	return fmt.Sprintf("`%s` lists the available keys.", strings.TrimSpace("kcl explain "+parentPath))
}

// Takes describes the values of the key.
func (k Key) Takes() string {
	takes := string(k.Form)
	if k.Choices != nil {
		takes = "one of " + strings.Join(k.Choices, ", ")
	}
	if k.List {
		return "a list, each item " + takes
	}
	return takes
}

// EffectOf says what `kcl apply` does with a change to a key that has the rule.
func EffectOf(rule spec.Rule) string {
	effect := map[spec.Policy]string{
		spec.Never:               "Refuses, because " + rule.Reason,
		spec.Live:                "Applies it without a drain",
		spec.Rolling:             "Rolling update, with each node drained",
		spec.RollingControlPlane: "Rolling update of the control plane only",
		spec.Replace:             "Replaces the nodes that differ",
	}[rule.Policy]
	switch {
	case rule.Policy == spec.Live && rule.Until == spec.UntilServer:
		return "Adds nodes, and then drains and deletes the surplus"
	case rule.Until == spec.UntilPreflight:
		return effect + ", if the existing resources allow it"
	}
	return effect
}
