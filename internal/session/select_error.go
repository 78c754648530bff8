package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// NoState explains a selection that fits no local state.
func (e Env) NoState(s Selection) error {
	wanted := cmp.Or(s.ID.Value, s.Name.Value)
	switch {
	case len(s.all) == 0:
		return failure.New(failure.BadInput, "there is no cluster here").
			WithFix("%s Otherwise check KCL_HOME, or make a cluster with `kcl create -f FILE`.", HowToGetState(s.Name.Value))
	case len(s.Candidates) == 0:
		var choices []string
		for _, store := range s.all {
			c := store.Cluster()
			if s.ID.Value != "" {
				c.Name = c.ID
			}
			if !slices.Contains(choices, c.Name) {
				choices = append(choices, c.Name)
			}
		}
		return failure.New(failure.BadInput, "there is no cluster %q here", wanted).WithFix("%s %s", spec.Suggest(wanted, choices), HowToGetState(s.Name.Value))
	}
	return e.notInChosenPlace(s.Candidates)
}

// HowToGetState is the advice for a cluster that exists, and whose state is somewhere else.
func HowToGetState(name string) string {
	return fmt.Sprintf("To work on an existing cluster, such as a colleague's, get its state with `kcl import FILE` or `kcl recover %s`.", cmp.Or(name, "NAME"))
}

func (e Env) notInChosenPlace(candidates []*state.Store) error {
	cloud, region := e.ChosenCloud(), e.ChosenRegion()
	if cloud.Value != "" && len(filter(candidates, func(c state.Cluster) bool { return c.Cloud.Entry == cloud.Value })) == 0 {
		// A mistyped entry is the better explanation.
		if _, _, err := e.Entry("", nil); err != nil {
			return err
		}
	}
	var chosen []string
	if cloud.Value != "" {
		chosen = append(chosen, "on cloud "+cloud.String())
	}
	if region.Value != "" {
		chosen = append(chosen, "in region "+region.String())
	}
	fix := "The clusters are: " + describeClusters(candidates) + "."
	if place := candidates[0].Cluster().Cloud; len(candidates) == 1 {
		fix = fmt.Sprintf("To work on %s, pass `--os-cloud %s --os-region-name %s`.", describeClusters(candidates), place.Entry, place.Region)
	}
	return failure.New(failure.Refused, "no such cluster is %s, and nothing was changed", strings.Join(chosen, " ")).WithFix("%s", fix)
}

func describeClusters(stores []*state.Store) string {
	var all []string
	for _, store := range stores {
		c := store.Cluster()
		all = append(all, fmt.Sprintf("%s (ID %s, on %s, %s)", c.Name, c.ID, c.Cloud.Entry, c.Cloud.Region))
	}
	return strings.Join(all, ", ")
}
