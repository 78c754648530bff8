package api

// FailVolumesInTest lets the tests reach the region's hook.
func (c *Cloud) FailVolumesInTest(fails func(name string) bool) { c.regions[0].failVolumes(fails) }
