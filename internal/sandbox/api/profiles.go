package api

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/api/cinder"
)

// geneveMTU is what Geneve, OVN's tunnel, leaves of a 1500-byte frame.
const geneveMTU = 1442

func profiles() map[string]func(*Options) {
	return map[string]func(*Options){
		"no-octavia":        func(o *Options) { o.NoOctavia = true },
		"ovn":               func(o *Options) { o.OctaviaProvider, o.Network.OVN, o.Network.MTU = "ovn", true, geneveMTU },
		"mtu-1442":          func(o *Options) { o.Network.MTU = geneveMTU },
		"zero-disk":         func(o *Options) { o.ZeroDisk = true },
		"old-nova":          func(o *Options) { o.Microversion = "2.12" },
		"provider-network":  func(o *Options) { o.Network.Provider = true },
		"existing-network":  func(o *Options) { o.ExistingNetworks = true },
		"baremetal":         func(o *Options) { o.BareMetal = true },
		"bastion":           func(o *Options) { o.Bastion, o.Quota = true, map[string]int{"floatingip": 1} },
		"no-port-security":  func(o *Options) { o.Network.NoPortSecurity = true },
		"port-security-off": func(o *Options) { o.Network.PortSecurityOff = true },
		"regions":           func(o *Options) { o.TwoRegions = true },
		"private-ca":        func(o *Options) { o.PrivateCA = true },
		"rate-limit":        func(o *Options) { o.RateLimit = 20 },
		"no-dns":            func(o *Options) { o.Network.NoDNS = true },
		"kolla": func(o *Options) {
			o.RefuseAccessRules, o.VolumeServiceType = []string{cinder.Endpoint().Type}, "block-storage"
		},
		"keystone-27":    func(o *Options) { o.StrictTrusts = true },
		"unified-limits": func(o *Options) { o.UnifiedLimits = true },
		"soft-delete":    func(o *Options) { o.SoftDelete = true },
		"edited-groups":  func(o *Options) { o.Network.EditedGroups = true },
		"dead-amphora":   func(o *Options) { o.OctaviaProvider, o.DeadAmphora = "ovn", true },
		"reserved-zone": func(o *Options) {
			o.Zones, o.ReservedZones, o.VolumeZones = []string{"arm", "az-1", "az-2", "az-3"}, []string{"arm"}, []string{"az-1", "az-2", "az-3"}
		},
		"split-zones": func(o *Options) {
			o.Zones, o.VolumeZones, o.ZeroDisk = []string{"az-1", "az-2", "az-3"}, []string{"nova"}, true
		},
	}
}

// ProfileNames lists the names that Profile knows.
func ProfileNames() []string { return slices.Sorted(maps.Keys(profiles())) }

// Profile returns the options of a cloud that is all of the named kinds at once.
// For "bastion" and "private-ca", the caller must add FilesDir.
func Profile(names ...string) (Options, error) {
	var o Options
	for _, name := range names {
		apply, known := profiles()[name]
		if !known {
			return Options{}, fmt.Errorf("there is no profile %q; choose from %s", name, strings.Join(ProfileNames(), ", "))
		}
		apply(&o)
	}
	for _, clash := range []struct{ one, other, why string }{
		{"provider-network", "existing-network", "the network office needs a router"},
		{"provider-network", "bastion", "the bastion needs a floating IP"},
		{"no-port-security", "port-security-off", "one has port security and the other has none"},
		{"regions", "bastion", "site defaults can name the bastion of one region only"},
	} {
		if slices.Contains(names, clash.one) && slices.Contains(names, clash.other) {
			return Options{}, fmt.Errorf("the profiles %s and %s cannot be combined: %s; leave out one of them", clash.one, clash.other, clash.why)
		}
	}
	return o, nil
}
