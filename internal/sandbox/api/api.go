// Package api is the sandbox's OpenStack: Keystone, Nova, Neutron, Glance, Cinder
// and Octavia, emulated behind one http.Handler. Package contract holds it to
// the real services.
//
// Each service is a sub-package with a lock of its own. Calls run one way: from
// Nova to Neutron, Cinder and Glance, from Cinder to Glance, from Octavia to
// Neutron, and from all of them to Keystone.
package api

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/keystone"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

// The names of the regions. Only a cloud with Options.TwoRegions has the second.
const (
	Region       = "RegionOne"
	SecondRegion = "RegionTwo"
)

// Options says what kind of cloud to be. Its zero value is a cloud with OpenStack's defaults and no machines.
type Options struct {
	// Driver runs the servers. Without one they go from BUILD to ACTIVE, and nothing boots.
	Driver compute.Driver
	// BuildTime is the least time that a server stays in BUILD. The default is 50 ms.
	BuildTime time.Duration
	// DeleteTime is the least time that a deleted server is still shown. The default is 50 ms.
	DeleteTime time.Duration
	// PageSize is the most items on a page of any service but Keystone. The default is 1000.
	PageSize int
	// TokenLifetime is an hour by default.
	TokenLifetime time.Duration
	// Quota overrides every project's limits, by the APIs' names for them. -1 means no limit.
	//   - Nova: instances, cores, ram, server_groups, server_group_members
	//   - Neutron: network, subnet, port, router, floatingip, security_group, security_group_rule
	//   - Cinder: volumes, gigabytes
	//   - Octavia: load_balancer, listener, pool, member, health_monitor
	Quota map[string]int
	Services
	// RefuseAccessRules lists the types of the services that refuse every token with access rules, as one does whose service_type is wrong.
	RefuseAccessRules []string
	// StrictTrusts makes Keystone store a trust that has a description, and then fail to show it.
	StrictTrusts bool
	// Images maps the names of further public images, beside debian-12, to their os_distro.
	Images map[string]string
	// External is the network that floating IPs come from.
	External compute.External
	// Network says how Neutron differs from the default.
	Network neutron.Traits
	// ExistingNetworks starts the project demo with the networks office, twin and twin, and shares storage with it.
	ExistingNetworks bool
	// Bastion starts the project demo with the network office, and on it a server that has a floating IP.
	Bastion bool
	// TwoRegions adds SecondRegion.
	TwoRegions bool
	// PrivateCA gives the cloud a certificate for 127.0.0.1, to be served with TLSConfig.
	PrivateCA bool
	// Addresses are further ones that the certificate is valid for.
	Addresses []netip.Addr
	// FilesDir is the directory for the files that clouds.yaml names. Bastion and PrivateCA need one.
	FilesDir string
	// RateLimit is the most requests that each service takes in a second. The default is no limit.
	RateLimit int
	// Members names further plain members of the project demo. Each gets the entry "sandbox-NAME".
	Members []string
	// ARM makes the stock images aarch64 ones.
	ARM bool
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
	options  Options
	mux      *http.ServeMux
	logins   []login
	keystone *keystone.Service
	regions  []placedRegion
	faults   faults
	throttle throttle
	// ca and bastion are nil unless the options ask for them.
	ca      *privateCA
	bastion *bastion
	// setupErr says why the cloud lacks something that its options ask for.
	setupErr error
}

// New returns a cloud with fresh passwords. If it cannot be what the options ask for, CloudsYAML says why.
func New(options Options) *Cloud {
	o := options.withDefaults()
	c := &Cloud{options: o, mux: http.NewServeMux(), logins: newLogins(o.Members), throttle: throttle{limit: o.RateLimit}}
	c.keystone = keystone.New(keystone.Config{
		Regions: o.regions(), TokenLifetime: o.TokenLifetime, Catalog: endpoints(o), RefuseAccessRules: o.RefuseAccessRules, StrictTrusts: o.StrictTrusts,
	})
	for _, l := range c.logins {
		c.keystone.AddAccount(l.account)
	}
	mount(c.mux, keystone.Endpoint(), c.keystone)
	c.addRegions()
	c.setupErr = errors.Join(c.addPrivateCA(), c.seed())
	return c
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	prefix, root := c.locate(r.URL.Path)
	if !c.throttle.admit(prefix+root, time.Now()) {
		tooManyRequests(w, time.Second)
		return
	}
	kind, delay := c.faults.forRequest(r, root)
	c.serveWithFault(w, r, kind, delay)
}

// stockImages describes the images that a driver is expected to have. No such file exists,
// so the sizes are nominal: those of a small cloud image.
func stockImages(more map[string]string, arm bool) []glance.Image {
	architecture := "x86_64"
	if arm {
		architecture = "aarch64"
	}
	image := func(name, distro string) glance.Image {
		return glance.Image{
			ID: uuid.NewString(), Name: name, Size: 320 << 20, VirtualSize: 2 << 30,
			Properties: map[string]string{"os_distro": distro, "architecture": architecture},
		}
	}
	all := []glance.Image{image("debian-12", "debian")}
	all[0].Properties["os_version"] = "12"
	for _, name := range slices.Sorted(maps.Keys(more)) {
		all = append(all, image(name, more[name]))
	}
	return all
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

// Resources lists everything of a kind that users can make, in every project,
// sorted by project, region, kind, name and ID.
func (c *Cloud) Resources() []Resource {
	all := c.keystone.Resources()
	for _, r := range c.regions {
		for _, resource := range r.resources() {
			if len(c.regions) > 1 {
				resource.Region = r.Name
			}
			all = append(all, resource)
		}
	}
	names := c.keystone.Projects()
	for i := range all {
		all[i].Project = cmp.Or(names[all[i].Project], all[i].Project)
	}
	slices.SortFunc(all, func(a, b Resource) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Region, b.Region),
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// Close ends the cloud's background work. Closing the driver, and so its servers, is left to its owner.
func (c *Cloud) Close() error {
	for _, r := range c.regions {
		r.close()
	}
	return nil
}
