package clusterfile

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/kcl/internal/spec"
)

func checkAgent(r *report, c *spec.Cluster) {
	for i, pool := range c.Pools()[1:] {
		checkAutoscale(r, spec.PoolPrefix(i+1), pool)
	}
	if c.Autoscales() && !slices.ContainsFunc(c.Workers, func(p spec.Pool) bool { return p.MinSize() > 0 }) {
		warnOfEmptyPools(r, c)
	}
	if text := c.Agent.RepairAfter; text != "" {
		if period, err := time.ParseDuration(text); err != nil || period < time.Second {
			r.add("agent.repairAfter", "Write a duration like 90s or 10m.", "%q is not a duration of a second or more", text)
		}
	}
	if limit := c.Agent.RepairsPerHour; limit < 0 || limit == 0 && r.positions.has("agent.repairsPerHour") {
		r.add("agent.repairsPerHour", "Write 1 or more. For no repairs, set autoRepair to false.", "the limit cannot be %d", limit)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Agent.AutoscalerArgs)) {
		switch field := "agent.autoscalerArgs." + name; {
		case !matches(`[a-z][a-z0-9-]*`, name):
			r.add(field, "Write it without the leading dashes, as in `scale-down-unneeded-time: 5m`.", "this is not the name of a flag")
		case slices.Contains([]string{"address", "cloud-config", "cloud-provider"}, name):
			r.add(field, "Remove it.", "kcl sets this itself")
		}
	}
	if matches(`(?i)[a-z][a-z0-9+.-]+:/.*`, c.Components.Kcl) && !matches(`https://[^@?\s]+`, c.Components.Kcl) {
		r.add("components.kcl", "Use an https:// address without a login or a query, or download the file and give its path.", "kcl does not fetch a binary from this address")
	}
}

// warnOfEmptyPools is for a cluster that may have no worker at all.
func warnOfEmptyPools(r *report, c *spec.Cluster) {
	if len(c.Addons.Charts) > 0 {
		r.warn("addons.charts", "kcl waits for each chart's pods, and no pool grows while it does, so a chart that needs a worker times out if there is none",
			"Give one pool an autoscale.min of 1.")
	}
	if !c.Backup.Disabled && !c.Backup.Copies() {
		r.warn("workers", "every pool can be empty, and then no worker holds copies of the etcd snapshots", "Give one pool an autoscale.min of 1, or set backup.objectStorage.")
	}
}

func checkAutoscale(r *report, prefix string, pool spec.Pool) {
	field, bounds := prefix+"autoscale", pool.Autoscale
	switch {
	case bounds.Min == 0 && bounds.Max == 0 && !r.positions.has(field):
		return
	case bounds.Max < 1:
		r.add(field+".max", "Write it like `autoscale: {min: 0, max: 10}`. For a pool of a fixed size, remove autoscale.", "an autoscaled pool needs a max of 1 or more")
	case bounds.Min < 0 || bounds.Min > bounds.Max:
		r.add(field+".min", fmt.Sprintf("Write a number from 0 to %d.", bounds.Max), "the pool cannot have at least %d nodes and at most %d", bounds.Min, bounds.Max)
	case pool.Count < bounds.Min || pool.Count > bounds.Max:
		r.add(prefix+"count", "Choose a size within the bounds, or change them in the cluster file. An autoscaled pool needs no count there.",
			"pool %s is autoscaled from %d to %d nodes, and cannot have %d", pool.Name, bounds.Min, bounds.Max, pool.Count)
	}
	for _, v := range pool.Volumes {
		if !v.IsSystem() {
			r.add(field, "Give that volume only to pools of a fixed size, and use PersistentVolumes here.", "the volume %s holds users' data, which each scale-down would delete", v.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(bounds.Resources)) {
		if amount, err := resource.ParseQuantity(bounds.Resources[name]); err != nil || amount.Sign() < 0 || len(validation.IsQualifiedName(name)) > 0 {
			r.add(field+".resources."+name, "Write a resource like `nvidia.com/gpu: 1`.", "this is not a resource with its quantity")
		}
	}
}
