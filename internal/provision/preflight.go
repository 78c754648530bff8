package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/external"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/pagination"
	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// What kubeadm demands of a control-plane node. Its 1700 MB are those that the
// kernel leaves, so the flavor needs a little more.
const (
	controlPlaneCPUs = 2
	controlPlaneRAM  = 1800
)

// offer is what the cloud has to choose from.
type offer struct {
	images   []images.Image
	flavors  []flavors.Flavor
	external []state.Named
}

func (p *Project) offer(ctx context.Context) (o offer, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(failure.Guarded(func() (err error) {
		o.images, err = listAll(ctx, images.List(p.session.Image, images.ListOpts{Limit: 1000}), images.ExtractImages)
		return err
	}))
	group.Go(failure.Guarded(func() (err error) {
		o.flavors, err = listAll(ctx, flavors.ListDetail(p.session.Compute, nil), flavors.ExtractFlavors)
		return err
	}))
	group.Go(failure.Guarded(func() (err error) {
		opts := external.ListOptsExt{ListOptsBuilder: networks.ListOpts{}, External: new(true)}
		o.external, err = listAll(ctx, networks.List(p.session.Network, opts), extractExternal)
		return err
	}))
	return o, group.Wait()
}

// addUnlistedImages asks for images by ID: Glance lists no community or hidden ones.
func (p *Project) addUnlistedImages(ctx context.Context, o *offer, nodes []spec.Node) error {
	asked := map[string]bool{}
	for _, n := range nodes {
		if asked[n.Image] || uuid.Validate(n.Image) != nil || slices.ContainsFunc(o.images, func(i images.Image) bool { return i.ID == n.Image }) {
			continue
		}
		asked[n.Image] = true
		if image, err := images.Get(ctx, p.session.Image, n.Image).Extract(); err == nil {
			o.images = append(o.images, *image)
		} else if cloud.Status(err) != http.StatusNotFound {
			return fmt.Errorf("look up image %s: %w", n.Image, cloud.Explain(err))
		}
	}
	return nil
}

func extractExternal(page pagination.Page) (named []state.Named, err error) {
	var body struct {
		Networks []struct {
			state.Named
			External bool `json:"router:external"`
		}
	}
	err = page.(networks.NetworkPage).ExtractInto(&body)
	for _, n := range body.Networks {
		if n.External {
			named = append(named, n.Named)
		}
	}
	return named, err
}

// Choose finds the images, flavors and external network that the file names,
// and keeps those that were chosen before. Its error holds every finding.
func (p *Project) Choose(ctx context.Context, file *spec.Resolved, before state.Choices) (state.Choices, error) {
	o, err := p.offer(ctx)
	if err != nil {
		return before, fmt.Errorf("ask the cloud what it offers: %w", err)
	}
	if err := p.addUnlistedImages(ctx, &o, file.Nodes()); err != nil {
		return before, err
	}
	c := &chooser{offer: o, file: file, before: before, Choices: before}
	c.Images, c.Flavors = map[string]state.Image{}, map[string]state.Named{}
	c.externalNetwork()
	for _, node := range file.Nodes() {
		c.image(node)
		c.flavor(node)
	}
	if len(c.findings) > 0 {
		return before, failure.New(failure.Refused, "%w", c.findings)
	}
	return c.Choices, nil
}

type chooser struct {
	state.Choices
	offer    offer
	file     *spec.Resolved
	before   state.Choices
	findings spec.Problems
}

func (c *chooser) report(field string, err error) {
	problem := c.file.Problem(field, err.Error(), failure.Describe(err).Fix)
	if !slices.Contains(c.findings, problem) {
		c.findings = append(c.findings, problem)
	}
}

// pick returns the one item that has this ID or, failing that, this name.
func pick[T any](kind, wanted string, items []T, named func(T) state.Named) (item T, err error) {
	var names, ids []string
	for _, candidate := range items {
		n := named(candidate)
		if n.ID == wanted {
			return candidate, nil
		}
		if names = append(names, n.Name); n.Name == wanted {
			item, ids = candidate, append(ids, n.ID)
		}
	}
	switch {
	case len(items) == 0:
		return item, refuse("Ask the cloud's operator.", "the cloud offers this project no %s at all", kind)
	case len(ids) == 0:
		return item, refuse(spec.Suggest(wanted, names), "the cloud has no %s %q", kind, wanted)
	case len(ids) > 1:
		return item, refuse("Use one's ID: "+strings.Join(ids, ", ")+".", "more than one %s is named %q", kind, wanted)
	}
	return item, nil
}

func (c *chooser) externalNetwork() {
	wanted, offered := c.file.Network.External, c.offer.external
	if before := c.before.ExternalNetwork; before.ID != "" && slices.Contains([]string{"", before.ID, before.Name}, wanted) {
		return
	}
	var err error
	if wanted == "" && len(offered) > 1 {
		var names []string
		for _, n := range offered {
			names = append(names, n.Name)
		}
		err = refuse("Set it to one of: "+strings.Join(names, ", ")+".", "the cloud has several external networks")
	} else if wanted == "" && len(offered) == 1 {
		c.ExternalNetwork = offered[0]
	} else {
		c.ExternalNetwork, err = pick("external network", wanted, offered, func(n state.Named) state.Named { return n })
	}
	if err != nil {
		c.report("network.external", err)
	}
}

func (c *chooser) image(node spec.Node) {
	image, err := c.before.Images[node.Image], error(nil)
	if image.ID == "" {
		image, err = c.findImage(node.Image)
	}
	if err != nil {
		c.report(c.file.FieldOf(node, "image"), err)
		return
	}
	c.Images[node.Image] = image
	os := cmp.Or(node.OS, image.OS)
	if _, err := distro.Lookup(os); os == "" {
		c.report(c.file.FieldOf(node, "image"), refuse("Add `os: debian` if that is what it holds.", "image %q does not say what system it holds", image.Name))
	} else if err != nil {
		c.report(c.file.FieldOf(node, "image"), refuse("Use a Debian image.", "image %q: %w", image.Name, err))
	}
}

func (c *chooser) findImage(wanted string) (state.Image, error) {
	named := func(i images.Image) state.Named { return state.Named{ID: i.ID, Name: i.Name} }
	image, err := pick("image", wanted, c.offer.images, named)
	if err != nil {
		return state.Image{}, err
	}
	if image.Status != images.ImageStatusActive {
		return state.Image{}, refuse("Wait for it, or use another.", "image %q is %s, not active", image.Name, image.Status)
	}
	osDistro, _ := image.Properties["os_distro"].(string)
	machine, _ := image.Properties["architecture"].(string)
	arch := map[string]string{"": "amd64", "x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}[strings.ToLower(machine)]
	if arch == "" {
		return state.Image{}, refuse("Use an x86_64 or aarch64 image.", "image %q is for %s", image.Name, machine)
	}
	return state.Image{Named: named(image), OS: distro.Detect(osDistro, image.Name), Arch: arch}, nil
}

func (c *chooser) flavor(node spec.Node) {
	named := func(f flavors.Flavor) state.Named { return state.Named{ID: f.ID, Name: f.Name} }
	before := c.before.Flavors[node.Flavor]
	flavor, err := pick("flavor", cmp.Or(before.ID, node.Flavor), c.offer.flavors, named)
	if err != nil && before.ID != "" {
		// A retired flavor does not trouble the servers that have it.
		c.Flavors[node.Flavor] = before
		return
	}
	if err == nil {
		err = suits(flavor, node)
	}
	if err != nil {
		c.report(c.file.FieldOf(node, "flavor"), err)
	}
	c.Flavors[node.Flavor] = named(flavor)
}

func suits(f flavors.Flavor, node spec.Node) error {
	switch {
	case node.ControlPlane && (f.VCPUs < controlPlaneCPUs || f.RAM < controlPlaneRAM):
		return refuse("Set controlPlane.flavor to a larger one.", "flavor %q has %d vCPU and %d MB, and a control-plane node needs %d and %d",
			f.Name, f.VCPUs, f.RAM, controlPlaneCPUs, controlPlaneRAM)
	case f.Disk == 0:
		return refuse("Use a flavor with a disk.", "flavor %q has no disk, and this release does not boot from volumes", f.Name)
	}
	return nil
}
