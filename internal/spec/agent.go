package spec

import (
	"cmp"
	"slices"
	"time"
)

// Autoscale holds the bounds within which the Cluster Autoscaler resizes a pool. It is the zero value for a pool of a fixed size.
type Autoscale struct {
	Min int `json:"min"`
	Max int `json:"max"`
	// Resources are extended resources of each node, such as GPUs, which cannot be told from its flavor.
	Resources map[string]string `json:"resources,omitempty"`
}

// GPULabel tells the Cluster Autoscaler that a node is not ready until it shows its GPUs. Without it, the autoscaler would add
// further nodes while the device plugin starts.
const GPULabel = "nvidia.com/gpu.present"

// Agent holds the settings of the agent, which autoscales pools and repairs workers from the control plane.
type Agent struct {
	// Credential names a clouds.yaml entry. If it is empty, kcl creates an application credential.
	Credential     string            `json:"credential,omitempty"`
	RepairAfter    string            `json:"repairAfter,omitempty"`
	RepairsPerHour int               `json:"repairsPerHour,omitempty"`
	AutoscalerArgs map[string]string `json:"autoscalerArgs,omitempty"`
}

// GracePeriod returns how long a worker must be down before it is repaired.
func (a Agent) GracePeriod() time.Duration {
	period, _ := time.ParseDuration(a.RepairAfter) // The file has been validated, and no value gives zero.
	return cmp.Or(period, 5*time.Minute)
}

// RepairLimit returns how many repairs may begin within one hour.
func (a Agent) RepairLimit() int { return cmp.Or(a.RepairsPerHour, 3) }

// IsAutoscaled reports whether the Cluster Autoscaler decides the pool's size.
func (p Pool) IsAutoscaled() bool { return p.Autoscale.Max > 0 }

// MinSize returns the fewest nodes that the pool can have without a change to the file.
func (p Pool) MinSize() int {
	if p.IsAutoscaled() {
		return p.Autoscale.Min
	}
	return p.Count
}

// MaxSize returns the most nodes that the pool can have without a change to the file.
func (p Pool) MaxSize() int { return max(p.Count, p.Autoscale.Max) }

// MaxSize returns the most nodes that the cluster can have without a change to the file.
func (c *Cluster) MaxSize() int {
	size := c.ControlPlane.Count
	for _, pool := range c.Workers {
		size += pool.MaxSize()
	}
	return size
}

// Autoscales reports whether any pool is autoscaled.
func (c *Cluster) Autoscales() bool { return slices.ContainsFunc(c.Workers, Pool.IsAutoscaled) }

// HasAgent reports whether the file asks for a feature that needs the agent.
func (c *Cluster) HasAgent() bool { return c.AutoRepair || c.Autoscales() }

// WithSizes returns the file with the size that the function gives each pool of workers.
func (c *Cluster) WithSizes(size func(Pool) int) *Cluster {
	file := *c
	file.Workers = slices.Clone(c.Workers)
	for i, pool := range file.Workers {
		file.Workers[i].Count = size(pool)
	}
	return &file
}

// WithEveryPool returns the file with at least one node in each pool that can have any, for the checks that look at nodes.
func (c *Cluster) WithEveryPool() *Cluster {
	return c.WithSizes(func(p Pool) int { return max(p.Count, min(p.MaxSize(), 1)) })
}

// KeepingSizesOf returns the file with each autoscaled pool at the size that it has in the saved file, as far as its bounds allow.
func (c *Cluster) KeepingSizesOf(saved *Cluster) *Cluster {
	return c.WithSizes(func(p Pool) int {
		i := slices.IndexFunc(saved.Workers, func(old Pool) bool { return old.Name == p.Name })
		if i < 0 || !p.IsAutoscaled() {
			return p.Count
		}
		return min(max(saved.Workers[i].Count, p.Autoscale.Min), p.Autoscale.Max)
	})
}
