package api

import (
	"cmp"
	"net/http"
	"slices"

	"example.com/kcl/internal/sandbox/api/barbican"
	"example.com/kcl/internal/sandbox/api/cinder"
	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/keystone"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/nova"
	"example.com/kcl/internal/sandbox/api/octavia"
	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/api/swift"
	"example.com/kcl/internal/sandbox/compute"
)

// Services says how a region's Nova, Cinder and Octavia differ from the default.
type Services struct {
	// Zones are Nova's availability zones, and VolumeZones are Cinder's. Each default is "nova" alone.
	Zones, VolumeZones []string
	// HostsPerZone is 3 by default.
	HostsPerZone int
	// ZeroDisk leaves every flavor without a disk.
	ZeroDisk bool
	// BareMetal adds the flavor bm.medium, whose servers are treated as Ironic's are.
	BareMetal bool
	// Microversion is the newest that Nova knows. The default is 2.93.
	Microversion string
	// NoCinder and NoOctavia leave a service out.
	NoCinder, NoOctavia bool
	// OctaviaProvider is "amphora", the default, or "ovn".
	OctaviaProvider string
	// DeadAmphora also lists the amphora provider, whose load balancers all end in ERROR.
	DeadAmphora bool
	// ReservedZones are those of the Zones that have no host for any flavor.
	ReservedZones []string
	// UnifiedLimits reports 0 for vCPUs and RAM, and limits neither.
	UnifiedLimits bool
	// SoftDelete keeps a deleted server until it is deleted by force.
	SoftDelete bool
	// VolumeServiceType, if set, is Cinder's type in the catalog.
	VolumeServiceType string
}

func (s Services) orDefaults() Services {
	for _, zones := range []*[]string{&s.Zones, &s.VolumeZones} {
		if len(*zones) == 0 {
			*zones = []string{"nova"}
		}
	}
	s.HostsPerZone = cmp.Or(s.HostsPerZone, 3)
	s.Microversion = cmp.Or(s.Microversion, "2.93")
	s.OctaviaProvider = cmp.Or(s.OctaviaProvider, string(octavia.Amphora))
	return s
}

// region holds the services that each region has its own of.
type region struct {
	*http.ServeMux
	neutron  *neutron.Service
	nova     *nova.Service
	glance   *glance.Service
	swift    *swift.Service
	barbican *barbican.Service
	// A service that is left out is neither in the catalog nor mounted, and so stays empty.
	cinder  *cinder.Service
	octavia *octavia.Service
}

// endpoints lists what a region puts in the catalog.
func endpoints(o Options) []rest.Endpoint {
	all := []rest.Endpoint{nova.Endpoint(), neutron.Endpoint(), glance.Endpoint(), swift.Endpoint(), barbican.Endpoint()}
	if !o.NoCinder {
		volumes := cinder.Endpoint()
		volumes.ListedAs = o.VolumeServiceType
		all = append(all, volumes)
	}
	if !o.NoOctavia {
		all = append(all, octavia.Endpoint())
	}
	return all
}

func newRegion(o Options, identity *keystone.Service, network *neutron.Service, adminProject string) *region {
	o.Services = o.orDefaults()
	images := glance.New(glance.Config{Auth: identity, PageSize: o.PageSize, Owner: adminProject, Images: stockImages(o.Images, o.ARM)})
	r := &region{ServeMux: http.NewServeMux(), neutron: network, glance: images, swift: swift.New(identity, o.PageSize), barbican: barbican.New(identity)}
	storage, _ := o.Driver.(compute.Storage)
	r.cinder = cinder.New(cinder.Config{
		Auth: identity, Images: images, Storage: storage, Log: o.Log, Zones: o.VolumeZones,
		CreateTime: o.BuildTime, DeleteTime: o.DeleteTime, PageSize: o.PageSize, Quota: o.Quota,
	})
	var volumes nova.Volumes
	if !o.NoCinder {
		volumes = r.cinder
		mount(r.ServeMux, cinder.Endpoint(), r.cinder)
	}
	r.nova = nova.New(nova.Config{
		Auth: identity, Network: network, Images: images, Volumes: volumes, Driver: o.Driver,
		Zones: o.Zones, HostsPerZone: o.HostsPerZone, ZeroDisk: o.ZeroDisk, BareMetal: o.BareMetal, Microversion: o.Microversion,
		ReservedZones: o.ReservedZones, UnifiedLimits: o.UnifiedLimits, SoftDelete: o.SoftDelete,
		BuildTime: o.BuildTime, DeleteTime: o.DeleteTime, PageSize: o.PageSize, Quota: o.Quota, Log: o.Log,
	})
	health, _ := o.Driver.(compute.HealthReporter)
	r.octavia = octavia.New(octavia.Config{
		Auth: identity, Network: network, Health: health, Provider: octavia.Provider(o.OctaviaProvider), DeadAmphora: o.DeadAmphora,
		PendingTime: o.BuildTime, PageSize: o.PageSize, Quota: o.Quota, Log: o.Log,
	})
	if !o.NoOctavia {
		mount(r.ServeMux, octavia.Endpoint(), r.octavia)
	}
	mount(r.ServeMux, glance.Endpoint(), images)
	mount(r.ServeMux, swift.Endpoint(), r.swift)
	mount(r.ServeMux, barbican.Endpoint(), r.barbican)
	mount(r.ServeMux, neutron.Endpoint(), network)
	mount(r.ServeMux, nova.Endpoint(), r.nova)
	return r
}

func mount(mux *http.ServeMux, at rest.Endpoint, service http.Handler) {
	mux.Handle(at.Root(), service)
	mux.Handle(at.Root()+"/", service)
}

func (r *region) resources() []Resource {
	return slices.Concat(r.neutron.Resources(), r.nova.Resources(), r.glance.Resources(), r.cinder.Resources(), r.octavia.Resources(),
		r.swift.Resources(), r.barbican.Resources())
}

// failBuilds lets fault decide, by name, whether each new server fails. An empty answer lets it build.
func (r *region) failBuilds(fault func(server string) string) { r.nova.FailBuilds(fault) }

// failVolumes has fails decide, by name, which new volumes end in "error".
func (r *region) failVolumes(fails func(name string) bool) { r.cinder.FailVolumes(fails) }

func (r *region) close() {
	r.nova.Close()
	r.octavia.Close()
}
