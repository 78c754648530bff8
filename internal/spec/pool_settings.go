package spec

import "slices"

// PoolSettings are a pool's own settings for the kubelet and containerd, which are merged into the cluster's.
type PoolSettings struct {
	Kubelet    Settings `json:"kubelet,omitempty" engine:"kubernetes" change:"rolling" until:"verified"`
	Containerd Settings `json:"containerd,omitempty" engine:"kubernetes" change:"rolling" until:"verified"`
}

// SettingsByPool returns the own settings of the pools that have any, by name. It is nil if none has.
func (c *Cluster) SettingsByPool() (byPool map[string]PoolSettings) {
	add := func(pool string, own PoolSettings) {
		if len(own.Kubelet)+len(own.Containerd) > 0 {
			if byPool == nil {
				byPool = map[string]PoolSettings{}
			}
			byPool[pool] = own
		}
	}
	add(ControlPlanePool, c.ControlPlane.PoolSettings)
	for i := range c.Workers {
		add(c.Workers[i].Name, c.Workers[i].PoolSettings)
	}
	return byPool
}

// WithPoolSettings returns a copy of the cluster in which edit has replaced the own settings of each pool.
func (c *Cluster) WithPoolSettings(edit func(pool string, own PoolSettings) PoolSettings) *Cluster {
	edited := new(*c)
	edited.ControlPlane.PoolSettings, edited.Workers = edit(ControlPlanePool, c.ControlPlane.PoolSettings), slices.Clone(c.Workers)
	for i, pool := range c.Workers {
		edited.Workers[i].PoolSettings = edit(pool.Name, pool.PoolSettings)
	}
	return edited
}

// ForPool returns the cluster with the settings for the kubelet and containerd that a pool's nodes run with.
func (c *Cluster) ForPool(pool string) *Cluster {
	own, found := c.SettingsByPool()[pool]
	if !found {
		return c
	}
	merged := new(*c)
	merged.Kubelet, merged.Containerd = own.Kubelet.Over(c.Kubelet), own.Containerd.Over(c.Containerd)
	return merged
}
