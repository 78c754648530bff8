package resource

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
)

// The formats in which the cloud controller and the ingress controller name their cluster.
const (
	// ServicePrefix is followed by CLUSTER_NAMESPACE_NAME in a load balancer's name. Each Service that uses the load balancer adds such a tag.
	ServicePrefix = "kube_service_"
	ingressPrefix = "kube_ingress_"

	groupWording = `^(Security Group for \S+ Service LoadBalancer in|Security group created for Ingress \S+ from) cluster \S+$`
)

// csiCluster is the metadata key in which the CSI driver names its cluster.
const csiCluster = "cinder.csi.openstack.org/cluster"

// BalancerUser returns the cluster that a load balancer's name, or one of its tags, refers to.
func BalancerUser(text string) Owner {
	for _, prefix := range []string{ServicePrefix, ingressPrefix} {
		if rest, ok := strings.CutPrefix(text, prefix); ok {
			if cluster, _, delimited := strings.Cut(rest, "_"); delimited {
				return parseUniqueName(cluster)
			}
		}
	}
	return Owner{}
}

// UsesBalancer reports whether a load balancer is named or tagged for the owner's add-ons.
func (o Owner) UsesBalancer(b loadbalancers.LoadBalancer) bool {
	return BalancerUser(b.Name) == o || slices.ContainsFunc(b.Tags, func(tag string) bool { return BalancerUser(tag) == o })
}

// NamedInDescription returns the cluster whose name ends a description.
func NamedInDescription(description string) Owner {
	return parseUniqueName(description[strings.LastIndex(description, " ")+1:])
}

// GroupUser returns the cluster whose add-on created a security group, or the zero Owner.
func GroupUser(g groups.SecGroup) Owner {
	if owner := NamedInDescription(g.Description); owner.ID != "" && regexp.MustCompile(groupWording).MatchString(g.Description) {
		return owner
	}
	return Owner{}
}

// DataUser returns the cluster whose CSI driver is named in the metadata of a volume or volume snapshot.
func DataUser(metadata map[string]string) Owner { return parseUniqueName(metadata[csiCluster]) }
