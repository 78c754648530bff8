package choose

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/provision/glance"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Offer lists what a new cluster can be built from, with the most likely choices first.
type Offer struct {
	Images   []Image
	Flavors  []Flavor
	External []Offered
	// DefaultExternal is the ID of the external network that a cluster file need not name, if there is one.
	DefaultExternal string
	// Joinable lists the networks that nodes can join.
	Joinable []Offered
	// Volumes is set if a flavor without a disk can boot from a volume.
	Volumes bool
	// Unfiltered is set if the cloud has no security groups.
	Unfiltered bool
	// Zones lists Nova's availability zones.
	Zones []string
}

// Offered is one item that the user can choose.
type Offered struct {
	state.Named
	// Ref is how a cluster file names it: by name, unless only the ID is safe.
	Ref string
}

// Image is an image that the project can see.
type Image struct {
	Offered
	// OS is empty when kcl is unsure.
	OS, Version, Arch string
	// MinRAM is in MB, and MinDisk in GB.
	MinRAM, MinDisk int
	Public          bool
	// Unfit says why no node can boot it, or is empty.
	Unfit string
}

// Flavor is a size of server. RAM is in MB, and Disk in GB.
type Flavor struct {
	Offered
	VCPUs, RAM, Disk int
}

// Unfit says why a node with that image cannot use the flavor, or is empty.
func (o Offer) Unfit(f Flavor, image Image, controlPlane bool) string {
	switch {
	case f.Disk == 0 && !o.Volumes:
		return "no disk"
	case controlPlane && !runsControlPlane(f.VCPUs, f.RAM):
		return "too small"
	case f.RAM < image.MinRAM, f.Disk > 0 && f.Disk < image.MinDisk:
		return "too small for the image"
	}
	return ""
}

// ReadOffer lists images, flavors and networks. It finds the wanted image, if any, even if Glance does not list it.
func ReadOffer(ctx context.Context, inv *resource.Inventory, wantedImage string) (Offer, error) {
	s, err := readCatalog(ctx, inv, wantedImage)
	if err != nil {
		return Offer{}, err
	}
	o := describeOffer(s, inv.Session.Project.ID)
	o.Volumes = inv.Session.Volume != nil
	return o, nil
}

// Estimate returns enough of a new cluster's choices to calculate its quota needs. It makes no request.
func (o Offer) Estimate(c *spec.Cluster) state.Choices {
	choices := state.Choices{Flavors: map[string]state.Flavor{}, Pools: map[string]state.Pool{}}
	if c.Network.Existing == "" && len(o.External) > 0 {
		choices.ExternalNetwork = o.External[0].Named
	} else {
		choices.Existing = &state.Network{}
	}
	for _, pool := range c.Pools() {
		if i := slices.IndexFunc(o.Flavors, func(f Flavor) bool { return pool.Flavor == f.ID || pool.Flavor == f.Ref }); i >= 0 {
			f := o.Flavors[i]
			choices.Flavors[pool.Flavor] = state.Flavor{VCPUs: f.VCPUs, RAM: f.RAM}
			choices.Pools[pool.Name] = state.Pool{VolumeSize: volumeSize(pool, f.Disk, state.Image{})}
		}
	}
	return choices
}

func describeOffer(s catalog, projectID string) Offer {
	o := Offer{
		External: offered(s.external(), visibleNetwork.named), Joinable: offered(s.joinable(projectID), visibleNetwork.named),
		Unfiltered: !s.has(resource.ExtensionSecurityGroup), Zones: s.zones, DefaultExternal: s.defaultExternal(),
	}
	for i, named := range offered(s.images, imageNamed) {
		o.Images = append(o.Images, describeImage(named, s.images[i]))
	}
	for i, named := range offered(s.flavors, flavorNamed) {
		f := s.flavors[i]
		o.Flavors = append(o.Flavors, Flavor{Offered: named, VCPUs: f.VCPUs, RAM: f.RAM, Disk: f.Disk})
	}
	slices.SortStableFunc(o.Images, likelierImage)
	slices.SortStableFunc(o.Flavors, func(a, b Flavor) int {
		// Of two otherwise equal flavors, the one that needs a boot volume comes second.
		return cmp.Or(cmp.Compare(a.VCPUs, b.VCPUs), cmp.Compare(a.RAM, b.RAM),
			cmp.Compare(cmp.Or(a.Disk, math.MaxInt), cmp.Or(b.Disk, math.MaxInt)), cmp.Compare(a.Name, b.Name))
	})
	return o
}

func offered[T any](items []T, named func(T) state.Named) []Offered {
	all, uses := make([]Offered, len(items)), map[string]int{}
	for i, item := range items {
		n := named(item)
		all[i] = Offered{Named: n, Ref: n.ID}
		if uses[n.Name]++; n.ID != n.Name {
			uses[n.ID]++
		}
	}
	for i, o := range all {
		legible := o.Name != "" && o.Name == strings.TrimSpace(o.Name) && !strings.ContainsFunc(o.Name, func(r rune) bool { return !unicode.IsPrint(r) })
		if legible && uses[o.Name] == 1 {
			all[i].Ref = o.Name
		}
	}
	return all
}

func describeImage(named Offered, raw images.Image) Image {
	read := readImage(raw)
	image := Image{
		Offered: named, OS: read.OS, Arch: read.Arch, MinRAM: read.MinRAM, MinDisk: read.MinDisk,
		Public: raw.Visibility == images.ImageVisibilityPublic,
	}
	os, version := releaseOf(raw, "")
	image.Version = version
	switch _, unsupported := distro.Lookup(image.OS); {
	case raw.Status != images.ImageStatusActive:
		image.Unfit = "not active"
	case glance.Fault(raw) != nil:
		image.Unfit = "not a disk"
	case image.Arch == "":
		image.Unfit = "unsupported CPU"
	case image.OS != "" && unsupported != nil:
		image.Unfit = "unsupported"
	case os.Releases.IsTooOld(version):
		image.Unfit = "too old"
	}
	return image
}

// likelierImage puts public images before a project's own, which may be copies of servers, and newer releases before older ones.
func likelierImage(a, b Image) int {
	first := resource.TrueFirst
	// Debian comes first, since it is the system that the tests boot. An image without a version comes last.
	ofA, ofB := releases.ParseVersion(a.Version), releases.ParseVersion(b.Version)
	return cmp.Or(
		first(a.Unfit == "", b.Unfit == ""), first(a.OS != "", b.OS != ""), first(a.Arch == "amd64", b.Arch == "amd64"),
		first(a.Public, b.Public), first(a.OS == distro.Debian, b.OS == distro.Debian),
		cmp.Compare(slices.Index(distro.Names(), a.OS), slices.Index(distro.Names(), b.OS)), first(ofA.GreaterThan(ofB), ofB.GreaterThan(ofA)), cmp.Compare(a.Name, b.Name),
	)
}

// Features is what a cloud offers a project, as far as it matters to a cluster.
type Features struct {
	// Images names the images that a node can boot. ImageCount counts all images.
	Images     []string `json:"images"`
	ImageCount int      `json:"imageCount"`
	// Flavors names the flavors that suit a control-plane node. FlavorCount counts all flavors.
	Flavors     []string `json:"flavors"`
	FlavorCount int      `json:"flavorCount"`
	Zones       []string `json:"zones"`
	// SoftAntiAffinity and SecurityGroups say whether the cloud has them.
	SoftAntiAffinity bool `json:"softAntiAffinity"`
	SecurityGroups   bool `json:"securityGroups"`
	// External networks provide floating IPs. Nodes can be attached to the Joinable networks.
	External []state.Named `json:"externalNetworks"`
	Joinable []state.Named `json:"joinableNetworks"`
	// Storage is nil without Cinder, and BalancerProviders without Octavia.
	Storage           *Storage         `json:"storage"`
	BalancerProviders []string         `json:"loadBalancerProviders"`
	Quotas            []resource.Quota `json:"quotas"`
	// Problems holds the errors of the services that a cluster can do without.
	Problems []string `json:"problems,omitempty"`
}

// ReadFeatures asks every service.
func ReadFeatures(ctx context.Context, inv *resource.Inventory) (Features, error) {
	o, err := ReadOffer(ctx, inv, "")
	if err != nil {
		return Features{}, err
	}
	f := o.features()
	f.Quotas = inv.Quotas(ctx, true)
	if f.SoftAntiAffinity, err = inv.CanSpread(ctx); err != nil {
		return f, err
	}
	if f.Storage, err = readStorage(ctx, inv.Session); err != nil {
		f.Problems = append(f.Problems, err.Error())
	}
	if inv.Session.LoadBalancer != nil {
		if f.BalancerProviders, err = balancerProviders(ctx, inv.Session); err != nil {
			f.Problems = append(f.Problems, "query Octavia's providers: "+err.Error())
		}
		f.Quotas = append(f.Quotas, inv.BalancerQuota(ctx))
	}
	return f, ctx.Err()
}

func (o Offer) features() Features {
	f := Features{ImageCount: len(o.Images), FlavorCount: len(o.Flavors), Zones: o.Zones, SecurityGroups: !o.Unfiltered}
	for _, image := range o.Images {
		if image.Unfit == "" && image.OS != "" {
			f.Images = append(f.Images, image.Ref)
		}
	}
	for _, flavor := range o.Flavors {
		if o.Unfit(flavor, Image{}, true) == "" {
			f.Flavors = append(f.Flavors, flavor.Ref)
		}
	}
	for _, network := range o.External {
		f.External = append(f.External, network.Named)
	}
	for _, network := range o.Joinable {
		f.Joinable = append(f.Joinable, network.Named)
	}
	slices.Sort(f.Zones)
	return f
}
