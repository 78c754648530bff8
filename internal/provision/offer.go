package provision

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Offer is what a new cluster can be made of, the likeliest choices first.
type Offer struct {
	Images   []Image
	Flavors  []Flavor
	External []Offered
}

// Offered is one thing to choose.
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

// Unfit says why the flavor will not do for a node with that image, or is empty.
func (f Flavor) Unfit(image Image, controlPlane bool) string {
	switch {
	case f.Disk == 0:
		return "no disk"
	case suits(flavors.Flavor{VCPUs: f.VCPUs, RAM: f.RAM, Disk: f.Disk}, spec.Node{ControlPlane: controlPlane}) != nil:
		return "too small"
	case f.RAM < image.MinRAM, f.Disk < image.MinDisk:
		return "too small for the image"
	}
	return ""
}

// Offer lists images, flavors and external networks. The image that is wanted,
// if any, is found also when Glance does not list it.
func (p *Project) Offer(ctx context.Context, wantedImage string) (Offer, error) {
	raw, err := p.offer(ctx)
	if err != nil {
		return Offer{}, fmt.Errorf("ask the cloud what it offers: %w", err)
	}
	if err := p.addUnlistedImages(ctx, &raw, []spec.Node{{Machine: spec.Machine{Image: wantedImage}}}); err != nil {
		return Offer{}, err
	}
	return describeOffer(raw), nil
}

func describeOffer(raw offer) Offer {
	o := Offer{External: offered(raw.external, func(n state.Named) state.Named { return n })}
	versionInName := regexp.MustCompile(`(?i)^[a-z]+[-_ ]?(\d{1,2}(?:\.\d+)?)\b`)
	for i, named := range offered(raw.images, func(i images.Image) state.Named { return state.Named{ID: i.ID, Name: i.Name} }) {
		o.Images = append(o.Images, describeImage(named, raw.images[i], versionInName))
	}
	for i, named := range offered(raw.flavors, func(f flavors.Flavor) state.Named { return state.Named{ID: f.ID, Name: f.Name} }) {
		f := raw.flavors[i]
		o.Flavors = append(o.Flavors, Flavor{Offered: named, VCPUs: f.VCPUs, RAM: f.RAM, Disk: f.Disk})
	}
	slices.SortStableFunc(o.Images, likelierImage)
	slices.SortStableFunc(o.Flavors, func(a, b Flavor) int {
		return cmp.Or(cmp.Compare(a.VCPUs, b.VCPUs), cmp.Compare(a.RAM, b.RAM), cmp.Compare(a.Disk, b.Disk), cmp.Compare(a.Name, b.Name))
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

func describeImage(named Offered, raw images.Image, versionInName *regexp.Regexp) Image {
	osDistro, _ := raw.Properties["os_distro"].(string)
	image := Image{
		Offered: named, OS: distro.Detect(osDistro, raw.Name), Public: raw.Visibility == images.ImageVisibilityPublic,
		MinRAM: raw.MinRAMMegabytes, MinDisk: max(raw.MinDiskGigabytes, int((raw.VirtualSize+1<<30-1)>>30)),
	}
	image.Version, _ = raw.Properties["os_version"].(string)
	if match := versionInName.FindStringSubmatch(raw.Name); image.Version == "" && image.OS != "" && match != nil {
		image.Version = match[1]
	}
	// Preflight's own check judges it, so that the two cannot disagree.
	found, err := (&chooser{offer: offer{images: []images.Image{raw}}}).findImage(raw.ID)
	_, unsupported := distro.Lookup(image.OS)
	switch image.Arch = found.Arch; {
	case raw.Status != images.ImageStatusActive:
		image.Unfit = "not active"
	case err != nil:
		image.Unfit = "unsupported CPU"
	case image.OS != "" && unsupported != nil:
		image.Unfit = "unsupported"
	}
	return image
}

// likelierImage puts stock images before a project's own, which may be snapshots,
// and new releases before old.
func likelierImage(a, b Image) int {
	first := func(a, b bool) int {
		switch {
		case a == b:
			return 0
		case a:
			return -1
		}
		return 1
	}
	release := func(i Image) float64 {
		number, _ := strconv.ParseFloat(i.Version, 64) // One that has no number comes last.
		return number
	}
	return cmp.Or(
		first(a.Unfit == "", b.Unfit == ""), first(a.OS != "", b.OS != ""), first(a.Arch == "amd64", b.Arch == "amd64"),
		first(a.Public, b.Public), cmp.Compare(a.OS, b.OS), cmp.Compare(release(b), release(a)), cmp.Compare(a.Name, b.Name),
	)
}

// ClusterNames lists the clusters that own anything in the project.
func (p *Project) ClusterNames(ctx context.Context) (names []string, err error) {
	shelves := []labelled{p.servers, p.floatingIPs, p.ports, p.groups, p.routers, p.subnets, p.networks}
	labels := make([][]label, len(shelves))
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range shelves {
		group.Go(failure.Guarded(func() (err error) {
			_, labels[i], err = s.labels(ctx)
			return err
		}))
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, l := range slices.Concat(labels...) {
		if l.owner.ID != "" && !slices.Contains(names, l.owner.Name) {
			names = append(names, l.owner.Name)
		}
	}
	return names, nil
}
