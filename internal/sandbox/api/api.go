// Package api is the sandbox's OpenStack: Keystone, Nova, Neutron and Glance,
// emulated in memory behind one http.Handler.
//
// Each service is a sub-package with a lock of its own. Calls run one way, from
// Nova to Neutron and Glance, and from all of them to Keystone.
package api

import (
	"cmp"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/keystone"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

// Region is the name of the cloud's only region.
const Region = "RegionOne"

// Options says what kind of cloud to be. Its zero value is a cloud with OpenStack's defaults and no machines.
type Options struct {
	// Driver runs the servers. Without one they go from BUILD to ACTIVE, and nothing boots.
	Driver compute.Driver
	// BuildTime is the least time that a server stays in BUILD. The default is 50 ms.
	BuildTime time.Duration
	// DeleteTime is the least time that a deleted server is still shown. The default is 50 ms.
	DeleteTime time.Duration
	// PageSize is the most items on a page of Nova, Neutron or Glance. The default is 1000.
	PageSize int
	// TokenLifetime is an hour by default.
	TokenLifetime time.Duration
	// Quota overrides every project's limits, by the APIs' names for them: instances, cores, ram, network,
	// subnet, port, router, floatingip, security_group and security_group_rule. -1 means no limit.
	Quota map[string]int
	Services
	// Log receives the driver's failures. By default they show only as a server's fault.
	Log *slog.Logger
}

func (o Options) withDefaults() Options {
	o.BuildTime = cmp.Or(o.BuildTime, 50*time.Millisecond)
	o.DeleteTime = cmp.Or(o.DeleteTime, 50*time.Millisecond)
	o.PageSize = cmp.Or(max(o.PageSize, 0), 1000)
	o.TokenLifetime = cmp.Or(o.TokenLifetime, time.Hour)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	return o
}

// Resource names one thing that a user can make.
type Resource = rest.Resource

// Cloud serves the APIs. The URLs in its catalog follow the Host of each request.
type Cloud struct {
	mux      *http.ServeMux
	logins   []login
	keystone *keystone.Service
	region   *region
}

// New returns a cloud with fresh passwords.
func New(options Options) *Cloud {
	o := options.withDefaults()
	c := &Cloud{mux: http.NewServeMux(), logins: newLogins()}
	c.keystone = keystone.New(keystone.Config{
		Region: Region, TokenLifetime: o.TokenLifetime,
		Catalog: endpoints(o),
	})
	for _, l := range c.logins {
		c.keystone.AddAccount(l.account)
	}
	admin := c.projectID(adminProject)
	network := neutron.New(neutron.Config{
		Auth: c.keystone, Driver: o.Driver, PageSize: o.PageSize, Quota: o.Quota,
		Projects: c.ProjectIDs(), AdminProject: admin,
	})
	c.region = newRegion(o, c.keystone, network, admin)
	mount(c.mux, keystone.Endpoint(), c.keystone)
	c.mux.Handle("/", c.region)
	return c
}

// stockImages describes the images that a driver is expected to have. No such file exists,
// so the sizes are nominal: those of a small cloud image.
func stockImages() []glance.Image {
	return []glance.Image{{
		ID: uuid.NewString(), Name: "debian-12", Size: 320 << 20, VirtualSize: 2 << 30,
		Properties: map[string]string{"os_distro": "debian", "os_version": "12", "architecture": "x86_64"},
	}}
}

// ProjectIDs lists the projects. The IDs are random, so no other cloud has them.
func (c *Cloud) ProjectIDs() []string { return slices.Sorted(maps.Keys(c.keystone.Projects())) }

func (c *Cloud) projectID(name string) string {
	for id, candidate := range c.keystone.Projects() {
		if candidate == name {
			return id
		}
	}
	return ""
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.mux.ServeHTTP(w, r) }

// Resources lists everything of a kind that users can make, in every project,
// sorted by project, kind, name and ID.
func (c *Cloud) Resources() []Resource {
	all := slices.Concat(c.keystone.Resources(), c.region.resources())
	names := c.keystone.Projects()
	for i := range all {
		all[i].Project = cmp.Or(names[all[i].Project], all[i].Project)
	}
	slices.SortFunc(all, func(a, b Resource) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// Close ends the cloud's background work. Closing the driver, and so its servers, is left to its owner.
func (c *Cloud) Close() error {
	c.region.close()
	return nil
}
