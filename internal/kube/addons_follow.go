package kube

import "example.com/kcl/internal/engine"

// FollowCloud adds the steps that put the cloud's credential and authority in the
// add-ons' Secret, and wait until each add-on runs with them. It needs no machines.
func (b Builder) FollowCloud() {
	config := b.cloudConfig(b.Graph.Add(engine.Step{ID: "addon/api", Title: "API server", Phase: PhaseAddons, Check: b.withAPI(apiReady),
		Fix: "See `kcl doctor`, then run the same command again."}))
	for _, addon := range b.Addons.callingCloud() {
		b.cloudAddon(addon, config)
	}
}
