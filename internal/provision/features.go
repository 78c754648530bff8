package provision

import (
	"context"
	"slices"

	"example.com/kcl/internal/state"
)

// Features is what a cloud offers a project, as far as that bears on a cluster.
type Features struct {
	// Images names those that a node can boot, of ImageCount.
	Images     []string `json:"images"`
	ImageCount int      `json:"imageCount"`
	// Flavors names those that suit a control-plane node, of FlavorCount.
	Flavors     []string `json:"flavors"`
	FlavorCount int      `json:"flavorCount"`
	Zones       []string `json:"zones"`
	// SoftAntiAffinity and SecurityGroups say whether the cloud has them.
	SoftAntiAffinity bool `json:"softAntiAffinity"`
	SecurityGroups   bool `json:"securityGroups"`
	// External networks give floating IPs, and nodes can join the Joinable.
	External []state.Named `json:"externalNetworks"`
	Joinable []state.Named `json:"joinableNetworks"`
	// Storage is nil without Cinder, and BalancerProviders without Octavia.
	Storage           *Storage `json:"storage"`
	BalancerProviders []string `json:"loadBalancerProviders"`
	Quotas            []Quota  `json:"quotas"`
	// Problems holds the trouble of services that a cluster can do without.
	Problems []string `json:"problems,omitempty"`
}

// Features asks every service.
func (p *Project) Features(ctx context.Context) (Features, error) {
	o, err := p.Offer(ctx, "")
	if err != nil {
		return Features{}, err
	}
	f := o.features()
	f.Quotas = p.Quotas(ctx, true)
	if f.SoftAntiAffinity, err = p.canSpread(ctx); err != nil {
		return f, err
	}
	if f.Storage, err = p.readStorage(ctx); err != nil {
		f.Problems = append(f.Problems, err.Error())
	}
	if p.session.LoadBalancer != nil {
		if f.BalancerProviders, err = p.balancerProviders(ctx); err != nil {
			f.Problems = append(f.Problems, "ask Octavia what it offers: "+err.Error())
		}
		f.Quotas = append(f.Quotas, p.balancerQuota(ctx))
	}
	return f, ctx.Err()
}

func (o Offer) features() Features {
	f := Features{ImageCount: len(o.Images), FlavorCount: len(o.Flavors), Zones: o.stock.zones, SecurityGroups: !o.Unfiltered}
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
