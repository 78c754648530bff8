package wizard

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/provision/choose"
)

// label adds the ID where the name alone does not tell which is meant.
func label(o choose.Offered) string {
	if o.Ref == o.Name {
		return o.Name
	}
	return strings.TrimSpace(fmt.Sprintf("%s (%.8s)", o.Name, o.ID))
}

// offer adds a choice, and returns its value if it is the site's default.
func (q *question) offer(o choose.Offered, c choice, siteDefault string) (preferred string) {
	c.value, c.cells = o.Ref, slices.Insert(c.cells, 0, label(o))
	if siteDefault != "" && (siteDefault == o.ID || siteDefault == o.Name) {
		c.note, preferred = cmp.Or(c.note, "site default"), o.Ref
	}
	q.choices = append(q.choices, c)
	return preferred
}

func (v *interview) askImage(ctx context.Context) error {
	q := question{title: "Which image?", help: "Use a stock " + distro.List(func(os distro.OS) string { return os.Title }) + " image.", columns: []string{"IMAGE", "OS", "CPU"}}
	preferred := ""
	for _, image := range v.draft.offer.Images {
		c := choice{cells: []string{strings.TrimSpace(cmp.Or(image.OS, "unknown") + " " + image.Version), image.Arch}, note: image.Unfit}
		if image.Unfit != "" {
			c.refusal = badInput("Choose an active image of a supported OS, for x86_64 or aarch64.", "this image cannot be used: %s", image.Unfit)
		}
		preferred = cmp.Or(preferred, q.offer(image.Offered, c, v.draft.offer.Defaults.Image))
	}
	q.defaultAnswer = firstUsable(q.choices, v.draft.answers.Image, preferred)
	ref, err := v.user.ask(ctx, q)
	if err == nil && ref != v.draft.answers.Image {
		v.draft.image = v.draft.offer.Images[slices.IndexFunc(v.draft.offer.Images, func(i choose.Image) bool { return i.Ref == ref })]
		v.draft.answers.Image, v.draft.answers.OS = ref, ""
	}
	return err
}

func (v *interview) askOS(ctx context.Context) error {
	site := v.draft.offer.Defaults
	if v.draft.image.OS != "" || site.OS != "" && (site.Image == v.draft.image.ID || site.Image == v.draft.image.Name) {
		return errSkip
	}
	const other = "other"
	q := question{
		title: "Which OS does it hold?", help: fmt.Sprintf("The name and properties of the image %s do not show its operating system.", label(v.draft.image.Offered)),
		defaultAnswer: cmp.Or(v.draft.answers.OS, distro.Debian),
	}
	for _, os := range distro.All() {
		q.choices = append(q.choices, action(os.Name, os.Title))
	}
	q.choices = append(q.choices, action(other, "Something else: choose another image"))
	answer, err := v.user.ask(ctx, q)
	if answer == other {
		return errBack
	}
	v.draft.answers.OS = answer
	return err
}

func (v *interview) askFlavor(ctx context.Context) error {
	own := v.draft.offer.Defaults.ControlPlane.Flavor
	q := v.flavorQuestion(own == "" && !v.draft.swarm(), v.draft.answers.Flavor)
	q.title, q.help = "Which flavor?", "A control-plane node needs 2 vCPUs and 2 GB. Workers get this size too, unless you change theirs later."
	switch {
	case own != "":
		q.help = fmt.Sprintf("Workers get this size. The site gives the control plane %s.", own)
	case v.draft.swarm():
		q.help = "Managers get this size. Workers get it too, unless you change theirs later."
	}
	return v.user.askInto(ctx, &v.draft.answers.Flavor, q)
}

// flavorQuestion lists the flavors, and refuses those that do not suit the image or the control plane.
func (v *interview) flavorQuestion(forControlPlane bool, current string) question {
	q := question{columns: []string{"FLAVOR", "vCPU", "    RAM", "   DISK"}}
	preferred := ""
	for _, f := range v.draft.offer.Flavors {
		disk := fmt.Sprintf("%4d GB", f.Disk)
		if f.Disk == 0 && v.draft.offer.Volumes {
			disk = " volume"
		}
		c := choice{
			cells: []string{fmt.Sprintf("%4d", f.VCPUs), fmt.Sprintf("%4s GB", gigabytes(f.RAM)), disk},
			note:  v.draft.offer.Unfit(f, v.draft.image, forControlPlane),
		}
		if c.note != "" {
			c.refusal = badInput("Choose a larger flavor that has a disk.", "this flavor cannot be used: %s", c.note)
		}
		preferred = cmp.Or(preferred, q.offer(f.Offered, c, v.draft.offer.Defaults.Flavor))
	}
	q.defaultAnswer = firstUsable(q.choices, current, preferred)
	return q
}

func gigabytes(megabytes int) string {
	return strconv.FormatFloat(math.Round(float64(megabytes)/102.4)/10, 'f', -1, 64)
}

// askExisting is for a cloud with no floating IPs, where the nodes join one of its networks.
func (v *interview) askExisting(ctx context.Context) error {
	q := question{
		title: "Which network?", help: "This cloud has no floating IPs, so this machine must reach the nodes on it.",
		columns: []string{"NETWORK", "ID"},
	}
	preferred := ""
	for _, network := range v.draft.offer.Joinable {
		preferred = cmp.Or(preferred, q.offer(network, choice{cells: []string{network.ID}}, v.draft.offer.Defaults.Network.Existing))
	}
	q.defaultAnswer = firstUsable(q.choices, v.draft.answers.Network.Existing, preferred)
	return v.user.askInto(ctx, &v.draft.answers.Network.Existing, q)
}

func (v *interview) askNetwork(ctx context.Context) error {
	switch {
	case len(v.draft.offer.External) == 0:
		return v.askExisting(ctx)
	case v.draft.offer.Defaults.Network.Existing != "":
		return errSkip // The site has chosen.
	}
	q := question{
		title: "Which external network?", help: "Nodes download through it, and the cluster's address comes from it.",
		columns: []string{"NETWORK", "ID"},
	}
	preferred := ""
	for _, network := range v.draft.offer.External {
		preferred = cmp.Or(preferred, q.offer(network, choice{cells: []string{network.ID}}, cmp.Or(v.draft.offer.Defaults.Network.External, v.draft.offer.DefaultExternal)))
	}
	q.defaultAnswer = firstUsable(q.choices, v.draft.answers.Network.External, preferred, "public")
	return v.user.askInto(ctx, &v.draft.answers.Network.External, q)
}
