package provision

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
)

// The wordings of the cloud controller, and of the ingress controller.
const (
	// A load balancer's name goes on with CLUSTER_NAMESPACE_NAME. Each Service that uses it adds such a tag.
	servicePrefix = "kube_service_"
	ingressPrefix = "kube_ingress_"

	addressWording = `^Floating IP for Kubernetes (external service \S+|ingress \S+ in namespace \S+) from cluster \S+$`
	groupWording   = `^(Security Group for \S+ Service LoadBalancer in|Security group created for Ingress \S+ from) cluster \S+$`
)

// balancerUser reads a load balancer's name, or one of its tags.
func balancerUser(text string) Owner {
	for _, prefix := range []string{servicePrefix, ingressPrefix} {
		if rest, ok := strings.CutPrefix(text, prefix); ok {
			if cluster, _, delimited := strings.Cut(rest, "_"); delimited {
				return ownerNamed(cluster)
			}
		}
	}
	return Owner{}
}

// namedLast returns the cluster whose name ends a description.
func namedLast(description string) Owner {
	return ownerNamed(description[strings.LastIndex(description, " ")+1:])
}

func groupUser(g groups.SecGroup) Owner {
	if owner := namedLast(g.Description); owner.ID != "" && regexp.MustCompile(groupWording).MatchString(g.Description) {
		return owner
	}
	return Owner{}
}

func (p *Project) balancersIn(ctx context.Context, scope Scope) ([]loadbalancers.LoadBalancer, error) {
	if !scope.Balancers {
		return nil, nil
	}
	return p.balancers.all(ctx)
}

// networkUsers lists the clusters that are named in Octavia and Neutron, with repeats.
func (p *Project) networkUsers(ctx context.Context, scope Scope) (owners []Owner, err error) {
	balancers, err := p.balancersIn(ctx, scope)
	if err != nil {
		return nil, err
	}
	for _, b := range balancers {
		for _, text := range append([]string{b.Name}, b.Tags...) {
			owners = append(owners, balancerUser(text))
		}
	}
	addresses, err := p.floatingIPs.all(ctx)
	if err != nil {
		return nil, err
	}
	for _, ip := range addresses {
		owners = append(owners, namedLast(ip.Description))
	}
	all, err := p.groups.all(ctx)
	for _, g := range all {
		owners = append(owners, groupUser(g))
	}
	return owners, err
}

func (s *sorter) balancers(ctx context.Context) (going []loadbalancers.LoadBalancer, err error) {
	all, err := s.project.balancersIn(ctx, s.Scope)
	ours := func(text string) bool { return balancerUser(text) == s.owner }
	for _, b := range all {
		if s.project.balancers.label(b).owner == s.owner || !ours(b.Name) && !slices.ContainsFunc(b.Tags, ours) {
			continue
		}
		why := ""
		if !ours(b.Name) {
			why = "the cluster used it, and did not make it"
		} else if i := slices.IndexFunc(b.Tags, func(tag string) bool { return strings.HasPrefix(tag, servicePrefix) && !ours(tag) }); i >= 0 {
			why = "another cluster's Service shares it: " + b.Tags[i]
		}
		if s.goes(Resource{Kind: KindLoadBalancer, ID: b.ID, Name: b.Name}, why) {
			going = append(going, b)
		}
	}
	return going, err
}

func (s *sorter) floatingIPs(ctx context.Context, balancers []loadbalancers.LoadBalancer) (going []floatingips.FloatingIP, err error) {
	named, err := s.project.floatingIPs.find(ctx, func(ip floatingips.FloatingIP) bool {
		return namedLast(ip.Description) == s.owner && s.project.floatingIPs.label(ip).owner != s.owner
	})
	for _, ip := range named {
		if s.goes(Resource{Kind: KindFloatingIP, ID: ip.ID, Name: ip.FloatingIP}, whyKeepAddress(ip, balancers)) {
			going = append(going, ip)
		}
	}
	return going, err
}

// addressSettles is the time in which Neutron itself updates an address that was made on a port.
const addressSettles = 10 * time.Second

// whyKeepAddress does not go by the description alone: the ingress controller writes
// its own over that of a user's address, and a Service's may have been kept and reused.
func whyKeepAddress(ip floatingips.FloatingIP, balancers []loadbalancers.LoadBalancer) string {
	i := slices.IndexFunc(balancers, func(b loadbalancers.LoadBalancer) bool { return ip.PortID != "" && b.VipPortID == ip.PortID })
	switch {
	case !regexp.MustCompile(addressWording).MatchString(ip.Description):
		return "the cluster's controllers did not make it"
	case i < 0:
		return "it is on no load balancer that goes with the cluster"
	case ip.CreatedAt.IsZero() || balancers[i].CreatedAt.IsZero():
		return "the cloud does not say whether it is older than its load balancer"
	case ip.CreatedAt.Before(balancers[i].CreatedAt):
		return "it is older than its load balancer, so someone brought it"
	case strings.Contains(ip.Description, "Kubernetes ingress ") && ip.UpdatedAt.Sub(ip.CreatedAt) > addressSettles:
		return "it was changed after it was made, so someone may have brought it"
	}
	return ""
}

func (s *sorter) groups(ctx context.Context, balancers []loadbalancers.LoadBalancer) (going []groups.SecGroup, err error) {
	named, err := s.project.groups.find(ctx, func(g groups.SecGroup) bool { return groupUser(g) == s.owner })
	for _, g := range named {
		strangers, err := s.project.ports.find(ctx, func(p ports.Port) bool {
			return slices.Contains(p.SecurityGroups, g.ID) && s.project.ports.label(p).owner != s.owner &&
				!slices.ContainsFunc(balancers, func(b loadbalancers.LoadBalancer) bool { return b.VipPortID == p.ID })
		})
		if err != nil {
			return nil, err
		}
		why := ""
		if len(strangers) > 0 {
			why = "port " + strangers[0].ID + " uses it, and is not the cluster's"
		}
		if s.goes(Resource{Kind: KindSecurityGroup, ID: g.ID, Name: g.Name}, why) {
			going = append(going, g)
		}
	}
	return going, err
}
