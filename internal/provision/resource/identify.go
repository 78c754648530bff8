package resource

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// sameRunWithin is the longest time between the creation of two resources that are assumed to come from one run.
const sameRunWithin = 2 * time.Minute

// Identify finds those resources of the tracked cluster whose IDs its state lacks, by their relations: a port by its server or its saved
// address, a security group by its rules and ports, and so on. The steps that use a resource then record its ID. Identify reads only
// listings that those steps need anyway. ListOwned calls it.
func (inv *Inventory) Identify(ctx context.Context) error {
	store := inv.Tracker.store.Load()
	if store == nil {
		return nil
	}
	m := newMatcher(store.Cluster(), store.NodeRecords())
	calls := []func(context.Context) error{
		Into(&m.networks, inv.Networks.All), Into(&m.subnets, inv.Subnets.All), Into(&m.routers, inv.Routers.All),
		Into(&m.ports, inv.Ports.All), Into(&m.groups, inv.SecurityGroups.All), Into(&m.floatingIPs, inv.FloatingIPs.All),
	}
	if m.record.Choices.Endpoint == spec.EndpointOctavia && m.record.VirtualIP.IsValid() && !m.everRecorded[m.balancerPurpose()] {
		calls = append(calls, Into(&m.balancers, inv.LoadBalancers.All))
	}
	if m.lacksVolumeIDs() {
		calls = append(calls, Into(&m.volumes, inv.Volumes.All))
	}
	if err := Concurrently(ctx, calls...); err != nil {
		return err
	}
	m.match()
	inv.Tracker.mu.Lock()
	// What was found earlier stays known, since a deletion removes the relations that showed it.
	maps.Copy(m.found, inv.Tracker.inferred)
	inv.Tracker.inferred = m.found
	inv.Tracker.mu.Unlock()
	inv.relabel()
	return nil
}

// matcher matches a cluster's state against the project's resources. It makes no request.
type matcher struct {
	record state.Cluster
	nodes  map[string]state.Node
	owner  Owner

	networks    []networks.Network
	subnets     []subnets.Subnet
	routers     []routers.Router
	ports       []ports.Port
	groups      []groups.SecGroup
	floatingIPs []floatingips.FloatingIP
	balancers   []loadbalancers.LoadBalancer
	volumes     []volumes.Volume

	// recorded and found hold purposes by ID.
	recorded, found map[string]Purpose
	// everRecorded holds the purposes for which the state has an ID, and filled those that an existing resource serves.
	everRecorded, filled map[Purpose]bool
}

func newMatcher(record state.Cluster, nodes map[string]state.Node) *matcher {
	m := &matcher{
		record: record, nodes: nodes, owner: OwnerOf(record), recorded: recordedIDs(record, nodes),
		found: map[string]Purpose{}, everRecorded: map[Purpose]bool{}, filled: map[Purpose]bool{},
	}
	for _, p := range m.recorded {
		m.everRecorded[p] = true
	}
	return m
}

func (m *matcher) match() {
	for _, l := range slices.Concat(
		labelled(m.networks, networkLabel), labelled(m.subnets, subnetLabel), labelled(m.routers, routerLabel), labelled(m.ports, portLabel),
		labelled(m.groups, groupLabel), labelled(m.floatingIPs, floatingIPLabel), labelled(m.volumes, volumeLabel),
	) {
		if p, found := m.recorded[l.ID]; found {
			m.filled[p] = true
		}
	}
	m.matchPorts()
	m.matchGroups()
	m.matchNetwork()
	m.matchLock()
	m.matchBalancer()
	m.matchFloatingIPs()
	m.matchVolumes()
}

func (m *matcher) known(id string) bool {
	return m.recorded[id] != Purpose{} || m.found[id] != Purpose{}
}

// claim gives a free purpose to a resource that has the cluster's owner tag. It gives it to a resource that has no
// owner tag only if there is other proof. A resource that has another cluster's owner tag is never claimed.
func (m *matcher) claim(p Purpose, l Label, proven bool) {
	if !m.filled[p] && !m.known(l.ID) && (l.Owner == m.owner || l.Owner == Owner{} && proven) {
		m.found[l.ID], m.filled[p] = p, true
	}
}

// claimOriginal is claim for the kinds in which someone may have put a resource of their own in the place of kcl's.
// Once an ID has been recorded for the purpose, a resource with another ID and no owner tag is such a replacement.
func (m *matcher) claimOriginal(p Purpose, l Label, proven bool) {
	m.claim(p, l, proven && !m.everRecorded[p])
}

func (m *matcher) clusterWide(kind string) Purpose { return Purpose{Kind: kind, Role: m.owner.Name} }

func (m *matcher) balancerPurpose() Purpose {
	return Purpose{Kind: KindLoadBalancer, Role: m.owner.APIName()}
}

func (m *matcher) ownPorts() []ports.Port {
	return slices.DeleteFunc(slices.Clone(m.ports), func(p ports.Port) bool { return !m.known(p.ID) && portLabel(p).Owner != m.owner })
}

func createdTogether(a, b time.Time) bool {
	return !a.IsZero() && !b.IsZero() && a.Sub(b).Abs() <= sameRunWithin
}

func hasAddress(p ports.Port, address netip.Addr) bool {
	return slices.ContainsFunc(p.FixedIPs, func(ip ports.IP) bool { return ip.IPAddress == address.String() })
}

// matchPorts looks at the attached ports first, since a server is better evidence than a saved address.
func (m *matcher) matchPorts() {
	byDevice := map[string][]ports.Port{}
	for _, p := range m.ports {
		byDevice[p.DeviceID] = append(byDevice[p.DeviceID], p)
	}
	for name, node := range m.nodes {
		if node.ServerID != "" {
			m.matchAttachedPorts(name, node, byDevice[node.ServerID])
		}
	}
	byAddress := map[string]Purpose{}
	for name, node := range m.nodes {
		byAddress[node.Address.String()] = nodePort(m.owner.Name, name, 0)
	}
	if m.record.Choices.Endpoint == spec.EndpointKeepalived {
		byAddress[m.record.VirtualIP.String()] = Purpose{Kind: KindPort, Role: m.owner.APIName()}
	}
	for _, p := range byDevice[""] {
		for _, ip := range p.FixedIPs {
			if wanted, found := byAddress[ip.IPAddress]; found && m.nicNumber(p) == 0 {
				m.claimOriginal(wanted, portLabel(p), ip.SubnetID == m.record.SubnetID && (p.Name == wanted.Role || m.hasKclGroup(p)))
			}
		}
	}
}

// nicNumber tells a node's NICs apart by their networks.
func (m *matcher) nicNumber(p ports.Port) int {
	return 1 + slices.IndexFunc(m.record.Choices.Additional, func(n state.Network) bool { return n.ID == p.NetworkID })
}

func (m *matcher) matchAttachedPorts(name string, node state.Node, attached []ports.Port) {
	var first ports.Port
	for _, p := range attached {
		if m.nicNumber(p) == 0 && hasAddress(p, node.Address) {
			first = p
			m.claim(nodePort(m.owner.Name, name, 0), portLabel(p), true)
		}
	}
	for _, p := range attached {
		number := m.nicNumber(p)
		wanted := nodePort(m.owner.Name, name, number)
		m.claimOriginal(wanted, portLabel(p), number > 0 && (p.Name == wanted.Role || m.hasKclGroup(p) || createdTogether(p.CreatedAt, first.CreatedAt)))
	}
}

func (m *matcher) hasKclGroup(p ports.Port) bool {
	return slices.ContainsFunc(m.groups, func(g groups.SecGroup) bool {
		owner := groupLabel(g).Owner
		return slices.Contains(p.SecurityGroups, g.ID) && (m.known(g.ID) || owner == m.owner || owner == Owner{} && HasKclRules(g))
	})
}

// matchGroups prefers the groups that most of the cluster's ports have.
func (m *matcher) matchGroups() {
	members := map[string]int{}
	for _, p := range m.ownPorts() {
		for _, id := range p.SecurityGroups {
			members[id]++
		}
	}
	ranked := slices.Clone(m.groups)
	slices.SortStableFunc(ranked, func(a, b groups.SecGroup) int {
		return cmp.Or(members[b.ID]-members[a.ID], a.CreatedAt.Compare(b.CreatedAt))
	})
	roles := []string{m.owner.GroupName(GroupNodes), m.owner.GroupName(GroupControlPlane)}
	for _, g := range ranked {
		if role := groupRole(m.owner, g); slices.Contains(roles, role) {
			m.claimOriginal(Purpose{Kind: KindSecurityGroup, Role: role}, groupLabel(g), members[g.ID] > 0 && HasKclRules(g))
		}
	}
	// A renamed group that has lost its rules too is known by its ports: every node has the nodes' group.
	for _, g := range ranked {
		for _, role := range roles {
			if members[g.ID] > 0 && !slices.Contains(roles, groupRole(m.owner, g)) && !m.owner.IsFirewallGroup(g.Name) {
				m.claim(Purpose{Kind: KindSecurityGroup, Role: role}, groupLabel(g), false)
			}
		}
	}
}

// matchNetwork starts from the subnet, whose ID every cluster's state has.
func (m *matcher) matchNetwork() {
	at := slices.IndexFunc(m.subnets, func(s subnets.Subnet) bool { return s.ID == m.record.SubnetID })
	if at < 0 || m.record.Choices.Existing != nil {
		return
	}
	subnet := m.subnets[at]
	// An unfinished cluster may have had an existing network before its file was changed, and then has no port there.
	proven := subnetLabel(subnet).Owner == m.owner || slices.ContainsFunc(m.ownPorts(), func(p ports.Port) bool { return InSubnet(p, subnet.ID) })
	m.claimOriginal(m.clusterWide(KindSubnet), subnetLabel(subnet), proven)
	for _, n := range m.networks {
		if n.ID == subnet.NetworkID {
			m.claimOriginal(m.clusterWide(KindNetwork), networkLabel(n), proven)
		}
	}
	gatewayID := GatewayRouter(subnet, m.ports)
	for _, r := range m.routers {
		if r.ID == gatewayID || gatewayID == "" && r.Name == m.owner.Name && createdTogether(r.CreatedAt, subnet.CreatedAt) {
			m.claimOriginal(m.clusterWide(KindRouter), routerLabel(r), proven && (r.Name == m.owner.Name || createdTogether(r.CreatedAt, subnet.CreatedAt)))
		}
	}
}

// matchLock recognizes the lock as a port with no address and no device on one of the cluster's networks.
func (m *matcher) matchLock() {
	lock, own := Purpose{Kind: KindPort, Role: LockName(m.owner.Name)}, m.ownPorts()
	if slices.ContainsFunc(own, func(p ports.Port) bool { return portLabel(p).Role == lock.Role && !IsLockBid(p) }) {
		return
	}
	for _, p := range m.ports {
		if len(p.FixedIPs) > 0 || p.DeviceID != "" || IsLockBid(p) || !m.record.IsCreated() {
			continue
		}
		named := strings.HasPrefix(p.Name, lock.Role+" state=")
		if slices.ContainsFunc(own, func(o ports.Port) bool { return o.NetworkID == p.NetworkID }) {
			m.claimOriginal(lock, portLabel(p), named || !p.AdminStateUp && m.record.Choices.Existing == nil)
		}
	}
}

func (m *matcher) matchBalancer() {
	for _, b := range m.balancers {
		public := slices.ContainsFunc(m.floatingIPs, func(ip floatingips.FloatingIP) bool {
			return ip.PortID == b.VipPortID && ip.FloatingIP == m.record.FloatingIP.String()
		})
		if b.VipAddress == m.record.VirtualIP.String() && BalancerUser(b.Name) == (Owner{}) {
			serves := slices.ContainsFunc(m.ownPorts(), func(p ports.Port) bool {
				return InSubnet(p, b.VipSubnetID) && (public || b.Name == m.owner.APIName() || createdTogether(p.CreatedAt, b.CreatedAt))
			})
			m.claimOriginal(m.balancerPurpose(), balancerLabel(b), serves)
		}
	}
}

// matchFloatingIPs needs more than the saved address, which the cloud may have given out again.
func (m *matcher) matchFloatingIPs() {
	byAddress := map[string]Purpose{m.record.FloatingIP.String(): m.clusterWide(KindFloatingIP)}
	for node, address := range m.record.NodeIPs {
		byAddress[address.String()] = NodePurpose(KindFloatingIP, m.owner.Name, node)
	}
	for _, ip := range m.floatingIPs {
		wanted, found := byAddress[ip.FloatingIP]
		if !found || slices.Contains(m.record.Choices.BorrowedIPs, ip.ID) {
			continue
		}
		onPort := slices.ContainsFunc(m.ownPorts(), func(p ports.Port) bool {
			return p.ID == ip.PortID || ip.PortID == "" && createdTogether(p.CreatedAt, ip.CreatedAt)
		})
		onBalancer := slices.ContainsFunc(m.balancers, func(b loadbalancers.LoadBalancer) bool { return b.VipPortID == ip.PortID && m.known(b.ID) })
		m.claimOriginal(wanted, floatingIPLabel(ip), onPort || onBalancer)
	}
}

func (m *matcher) lacksVolumeIDs() bool {
	nodes := m.record.Nodes()
	return slices.ContainsFunc(nodes.Members, func(member state.Member) bool {
		node := m.nodes[member.Name]
		return nodes.Builds[member.Build].VolumeSize > 0 && node.ServerID != "" && node.Resources.VolumeID == ""
	})
}

// matchVolumes tells a server's boot volume from the volumes that others have attached to it.
func (m *matcher) matchVolumes() {
	byServer := map[string]Purpose{}
	for name, node := range m.nodes {
		if node.ServerID != "" {
			byServer[node.ServerID] = NodePurpose(KindVolume, m.owner.Name, name)
		}
	}
	for _, v := range m.volumes {
		for _, attachment := range v.Attachments {
			root := slices.Contains([]string{"/dev/vda", "/dev/sda", "/dev/xvda"}, attachment.Device)
			if wanted, found := byServer[attachment.ServerID]; found && root && !isCopy(v) {
				m.claimOriginal(wanted, volumeLabel(v), true)
			}
		}
	}
}
