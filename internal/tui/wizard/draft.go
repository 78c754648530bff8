package wizard

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

// draft is the answers so far, and the cloud's offer that they choose from. Its with methods return
// changed answers without storing them, so that an answer can be checked while it is typed.
type draft struct {
	offer   create.Offer
	answers preflight.Answers
	image   choose.Image
}

func (d *draft) orchestrator() string { return cmp.Or(d.answers.Engine, d.offer.Defaults.Engine) }

func (d *draft) swarm() bool { return d.orchestrator() == spec.EngineSwarm }

// withOrchestrator sets only what differs from the site's defaults.
func (d *draft) withOrchestrator(orchestrator string) preflight.Answers {
	a, site := d.answers, d.offer.Defaults
	a.Engine, a.ControlPlane.Count = "", 0
	if orchestrator != site.Engine {
		a.Engine = orchestrator
	}
	if orchestrator == spec.EngineSwarm {
		a.Version, a.Addons = "", preflight.AddonAnswers{}
		if site.ControlPlane.Count > 3 {
			a.ControlPlane.Count = 3
		}
	}
	return a
}

func (d *draft) version() string { return cmp.Or(d.answers.Version, d.offer.Defaults.Version) }

// withVersion sets the version only if it differs from the default.
func (d *draft) withVersion(version string) preflight.Answers {
	a := d.answers
	if a.Version = version; version == d.offer.Defaults.Version {
		a.Version = ""
	}
	return a
}

func (d *draft) freeName() string {
	base := cmp.Or(d.offer.Defaults.Name, "demo")
	name := base
	for n := 2; slices.Contains(d.offer.Taken, name) || slices.Contains(d.offer.Elsewhere, name); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

// pools returns a copy of the worker pools, which start as the site's. There is always at least one.
func (d *draft) pools() []preflight.Pool {
	if len(d.answers.Workers) > 0 {
		return slices.Clone(d.answers.Workers)
	}
	var pools []preflight.Pool
	for _, p := range d.offer.Defaults.Workers {
		pool := preflight.Pool{Name: p.Name, Count: p.Count, Flavor: p.Flavor, Rest: clusterfile.PoolKeys(p)}
		delete(pool.Rest, "flavor")
		pools = append(pools, pool)
	}
	if pools == nil {
		return []preflight.Pool{{Name: "default"}}
	}
	return pools
}

// withWorkers sets the size of the first pool, and keeps the others.
func (d *draft) withWorkers(count int) preflight.Answers {
	a := d.answers
	a.Workers = d.pools()
	a.Workers[0].Count = count
	return a
}

func (d *draft) withAccess(text string) preflight.Answers {
	a := d.answers
	a.Access.AllowedCIDRs = nil
	if strings.EqualFold(text, anyone) {
		if d.offer.Defaults.Access.AllowedCIDRs == nil {
			return a
		}
		// Leaving the key out would mean the site's CIDRs.
		text = "0.0.0.0/0"
	}
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		if address, err := netip.ParseAddr(field); err == nil {
			field = netip.PrefixFrom(address, address.BitLen()).String()
		}
		a.Access.AllowedCIDRs = append(a.Access.AllowedCIDRs, field)
	}
	return a
}
