package session

import (
	"cmp"
	"slices"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// ChosenCloud is the clouds.yaml entry that the user chose. Its value is empty if they chose none.
func (e Env) ChosenCloud() Selector {
	if e.Cloud != "" {
		return Selector{Source: "--os-cloud", Value: e.Cloud}
	}
	return cmp.Or(e.fileCloud, Selector{Source: "OS_CLOUD", Value: strings.TrimSpace(e.Getenv("OS_CLOUD"))})
}

// ChosenRegion is chosenCloud for the region.
func (e Env) ChosenRegion() Selector {
	if e.Region != "" {
		return Selector{Source: "--os-region-name", Value: e.Region}
	}
	return Selector{Source: "OS_REGION_NAME", Value: strings.TrimSpace(e.Getenv("OS_REGION_NAME"))}
}

// inChosenPlace returns the clusters that are on the chosen cloud and in the chosen region.
func (e Env) inChosenPlace(stores []*state.Store) []*state.Store {
	return filter(stores, func(c state.Cluster) bool { return e.IsChosenPlace(c.Cloud) })
}

// IsChosenPlace accepts the entry that a cluster was made with, and any other that names the same project and region.
func (e Env) IsChosenPlace(place state.Binding) bool {
	name, region := e.ChosenCloud().Value, e.ChosenRegion().Value
	if region != "" && !strings.EqualFold(region, place.Region) {
		return false
	}
	if name == "" || name == place.Entry {
		return true
	}
	_, entry, err := e.Entry("", nil)
	return err == nil && entry.LeadsTo(place.AuthURL, place.ProjectID, place.ProjectName) &&
		strings.EqualFold(cmp.Or(entry.Region(), place.Region), place.Region)
}

// At returns the environment for logging in where a cluster is, with the entry that the user chose, if any.
func (e Env) At(place state.Binding) Env {
	e.Cloud, e.Region = cmp.Or(e.ChosenCloud().Value, place.Entry), place.Region
	return e
}

// choosingCloudOfFile makes a cluster file's cloud the chosen one, or checks that it agrees with the one that is chosen.
func (e Env) choosingCloudOfFile(cluster string, fromFile Selector) (Env, error) {
	chosen := e.ChosenCloud()
	if fromFile.Value == "" || fromFile.Value == chosen.Value {
		return e, nil
	}
	config, err := cloud.LoadConfig(e.Getenv)
	if err != nil {
		return e, err
	}
	defined := slices.Contains(config.Names(), fromFile.Value)
	// Entries have personal names, so a file that a colleague wrote may name one that means nothing here.
	switch colleagues := e.knownByAnotherEntry(cluster, fromFile.Value); {
	case colleagues && (chosen.Value != "" || !defined), !defined && e.Cloud != "":
		return e, nil
	case chosen.Value == "" || !defined:
		e.fileCloud = fromFile
		return e, nil
	}
	first, err := config.Entry(chosen.Value, e.ChosenRegion().Value)
	if err != nil {
		return e, err
	}
	if second, err := config.Entry(fromFile.Value, e.ChosenRegion().Value); err == nil && first.SameProject(second) &&
		strings.EqualFold(cmp.Or(second.Region(), first.Region()), first.Region()) {
		return e, nil
	}
	return e, failure.New(failure.BadInput, "%s and %s select different clouds, and nothing was changed", chosen, fromFile).
		WithFix("Pass `--os-cloud %s`, or change or remove `cloud` in the file.", fromFile.Value)
}

// knownByAnotherEntry reports whether a cluster's own file names that entry, while its state here, and that
// of every namesake, is bound to another.
func (e Env) knownByAnotherEntry(cluster, entry string) bool {
	known, _ := e.Home.List(cluster) // resolve reports what cannot be read.
	return len(filter(known, func(c state.Cluster) bool { return c.Cloud.Entry == entry })) == 0 &&
		len(filter(known, func(c state.Cluster) bool { return c.Spec.Cloud == entry })) > 0
}
