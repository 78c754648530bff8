package api

import (
	"net/http"
	"slices"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/keystone"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/nova"
	"example.com/kcl/internal/sandbox/api/rest"
)

// Services says how a region's Nova, Cinder and Octavia differ from the default.
type Services struct {
	// Zones are Nova's availability zones, and VolumeZones are Cinder's. Each default is "nova" alone.
	Zones, VolumeZones []string
	// HostsPerZone is 3 by default.
	HostsPerZone int
	// ZeroDisk leaves every flavor without a disk.
	ZeroDisk bool
	// Microversion is the newest that Nova knows. The default is 2.93.
	Microversion string
	// NoCinder and NoOctavia leave a service out.
	NoCinder, NoOctavia bool
	// OctaviaProvider is "amphora", the default, or "ovn".
	OctaviaProvider string
}

// region holds the services that each region has its own of.
type region struct {
	*http.ServeMux
	neutron *neutron.Service
	nova    *nova.Service
}

// endpoints lists what a region puts in the catalog.
func endpoints(Options) []rest.Endpoint {
	return []rest.Endpoint{nova.Endpoint(), neutron.Endpoint(), glance.Endpoint()}
}

func newRegion(o Options, identity *keystone.Service, network *neutron.Service, adminProject string) *region {
	images := glance.New(glance.Config{Auth: identity, PageSize: o.PageSize, Owner: adminProject, Images: stockImages()})
	r := &region{ServeMux: http.NewServeMux(), neutron: network}
	r.nova = nova.New(nova.Config{
		Auth: identity, Network: network, Images: images, Driver: o.Driver,
		BuildTime: o.BuildTime, DeleteTime: o.DeleteTime, PageSize: o.PageSize, Quota: o.Quota, Log: o.Log,
	})
	mount(r.ServeMux, glance.Endpoint(), images)
	mount(r.ServeMux, neutron.Endpoint(), network)
	mount(r.ServeMux, nova.Endpoint(), r.nova)
	return r
}

func mount(mux *http.ServeMux, at rest.Endpoint, service http.Handler) {
	mux.Handle(at.Root(), service)
	mux.Handle(at.Root()+"/", service)
}

func (r *region) resources() []Resource {
	return slices.Concat(r.neutron.Resources(), r.nova.Resources())
}

// failBuilds has fault decide, by name, each new server's fate. An empty answer lets it build.
func (r *region) failBuilds(fault func(server string) string) { r.nova.FailBuilds(fault) }

func (r *region) close() { r.nova.Close() }
