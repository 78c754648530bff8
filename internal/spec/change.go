package spec

import "cmp"

// Policy says what `kcl apply` does when a key changes. It is the value of the key's `change` tag.
type Policy string

// The policies.
const (
	// Never means that the change is refused. The `because` tag of the key or of its section gives the reason.
	Never Policy = "never"
	// Live means that the change is applied in place.
	Live Policy = "live"
	// Rolling means that nodes are drained and updated one after another. Such a key is part of Software.
	Rolling Policy = "rolling"
	// RollingControlPlane is Rolling for a key that workers do not read.
	RollingControlPlane Policy = "rolling-control-plane"
	// Replace means that the nodes are replaced with new ones.
	Replace Policy = "replace"
)

// FreezePoint is the point in a create after which running create again refuses another value for a key.
// Until then, a create that failed on a wrong value can be corrected and resumed. It is the value of the key's `until` tag.
type FreezePoint string

// The freeze points. FreezePoints describes each.
const (
	UntilStart         FreezePoint = "start"
	UntilCredential    FreezePoint = "credential"
	UntilNetwork       FreezePoint = "network"
	UntilAddresses     FreezePoint = "addresses"
	UntilGateway       FreezePoint = "gateway"
	UntilPublicAddress FreezePoint = "public-address"
	UntilServerGroup   FreezePoint = "server-group"
	UntilServer        FreezePoint = "server"
	UntilPodRoutes     FreezePoint = "pod-routes"
	UntilFlannelConfig FreezePoint = "flannel-config"
	UntilEtcdData      FreezePoint = "etcd-data"
	UntilOrchestrator  FreezePoint = "orchestrator"
	UntilRegistration  FreezePoint = "registration"
	UntilVerified      FreezePoint = "verified"
	UntilPreflight     FreezePoint = "preflight"
	Unlimited          FreezePoint = "unlimited"
)

// FreezePoints returns every freeze point, with the words that the reference uses for it.
func FreezePoints() map[FreezePoint]string {
	return map[FreezePoint]string{
		UntilStart:         "Never",
		UntilCredential:    "Until the cluster's credential exists",
		UntilNetwork:       "Until a network, router, port or security group exists",
		UntilAddresses:     "Until the subnet or a port exists",
		UntilGateway:       "Until the router or the floating IP exists",
		UntilPublicAddress: "Until the floating IP exists or kubeadm has started",
		UntilServerGroup:   "Until a server or a server group exists",
		UntilServer:        "Until the node has a server that is not in ERROR; the number of nodes, until a port, server group or boot volume exists",
		UntilPodRoutes:     "Until etcd has started or an external etcd has been accepted; with `host-gw`, only until a port exists",
		UntilFlannelConfig: "Until etcd has started or an external etcd has been accepted",
		UntilEtcdData:      "Until etcd has started",
		UntilOrchestrator:  "Until kubeadm or Docker has started",
		UntilRegistration:  "Until kubeadm has started or the swarm is initialized",
		UntilVerified:      "Until the cluster has passed verification",
		UntilPreflight:     "If preflight finds that the existing resources allow the new value",
		Unlimited:          "Always",
	}
}

// Rule says when a key may change.
type Rule struct {
	Policy Policy
	Until  FreezePoint
	// Reason says why the policy is Never.
	Reason string
}

// RuleFor returns the rule for a field of the file, such as "network.subnet" or "workers[1].files".
// A section whose keys each have their own rule has none.
func RuleFor(field string) (rule Rule) {
	path := FieldPath(field)
	for i, f := range path {
		rule.Policy = cmp.Or(Policy(f.Tag.Get("change")), rule.Policy)
		rule.Until = cmp.Or(FreezePoint(f.Tag.Get("until")), rule.Until)
		rule.Reason = cmp.Or(f.Tag.Get("because"), rule.Reason)
		if i > 0 {
			// Sections share types such as Release, so an exception for one key is written on its section.
			rule.Until = cmp.Or(FreezePoint(path[i-1].Tag.Get("until."+KeyOf(f))), rule.Until)
		}
	}
	return rule
}
