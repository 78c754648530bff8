package fakecluster

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const (
	etcdEnv      = "/etc/etcd/etcd.env"
	etcdDatabase = "/var/lib/etcd/member/snap/db"
	etcdPermit   = "/var/lib/kcl/etcd-may-start-empty"
)

// Etcd holds every etcd cluster that has been founded: the first, and one for each restore.
type Etcd struct {
	world *World
	// clusters is keyed by the token and the peers that each was founded with.
	clusters map[string]*etcdCluster
	// current is the cluster that a member last became ready in.
	current *etcdCluster
	lastID  uint64
}

// etcdCluster replicates at once, so its members share one copy of the data.
type etcdCluster struct {
	world   *World
	key     string
	id      uint64
	members []*pb.Member
	leader  uint64
	data    *etcdData
}

// etcdData is what a snapshot holds. Its values are never changed in place, so a shallow copy is a snapshot.
type etcdData struct {
	revision int64
	keys     map[string]etcdValue
	users    map[string][]string
	roles    map[string][]*authpb.Permission
	auth     bool
	// objects holds Kubernetes' objects by their paths in the API.
	objects map[string]object
	pods    scheduler
}

type etcdValue struct {
	value          string
	created, lease int64
}

type etcdProcess struct {
	cluster *etcdCluster
	member  *pb.Member
	// These are the bundles that it read when it started.
	clientCAs, peerCAs string
}

func newEtcd(w *World) *Etcd { return &Etcd{world: w, clusters: map[string]*etcdCluster{}} }

func (d *etcdData) clone() *etcdData {
	c := *d
	c.keys, c.users, c.roles, c.objects = maps.Clone(d.keys), maps.Clone(d.users), maps.Clone(d.roles), maps.Clone(d.objects)
	c.pods.pods = slices.Clone(d.pods.pods)
	return &c
}

func (d *etcdData) put(key, value string, lease int64) {
	d.revision++
	d.keys[key] = etcdValue{value, d.revision, lease}
}

func (e *Etcd) newID() uint64 {
	e.lastID++
	return e.lastID
}

// found returns the cluster of a token and a list of peers, which starts with that data if it is new.
func (e *Etcd) found(token, peers string, data *etcdData) *etcdCluster {
	key := token + "," + peers
	if e.clusters[key] == nil {
		c := &etcdCluster{world: e.world, key: key, id: e.newID(), data: data.clone()}
		for peer := range strings.SplitSeq(peers, ",") {
			name, url, _ := strings.Cut(peer, "=")
			c.members = append(c.members, &pb.Member{ID: e.newID(), Name: name, PeerURLs: []string{url}})
		}
		e.clusters[key] = c
	}
	return e.clusters[key]
}

func hostOf(url string) netip.Addr {
	return netip.MustParseAddrPort(strings.TrimPrefix(url, "https://")).Addr()
}

// memberAt returns nil if no member has that address.
func (c *etcdCluster) memberAt(address netip.Addr) *pb.Member {
	if i := slices.IndexFunc(c.members, func(m *pb.Member) bool { return hostOf(m.PeerURLs[0]) == address }); i >= 0 {
		return c.members[i]
	}
	return nil
}

// identity is what a member's database file holds.
func (c *etcdCluster) identity(m *pb.Member) string { return fmt.Sprint(c.key, " ", m.ID) }

func (c *etcdCluster) serverOf(m *pb.Member) *Server {
	return c.world.Find(func(s *Server) bool { return s.etcd != nil && s.etcd.member == m })
}

func (c *etcdCluster) quorum() (q Quorum) {
	for _, m := range c.members {
		if m.IsLearner {
			continue
		}
		if q.Voters++; c.serverOf(m) != nil {
			q.Up++
		}
	}
	return q
}

// leaderID elects a leader if the last one has stopped. It is 0 without a quorum.
func (c *etcdCluster) leaderID() uint64 {
	canLead := func(m *pb.Member) bool { return !m.IsLearner && c.serverOf(m) != nil }
	if !c.quorum().Holds() {
		return 0
	}
	if !slices.ContainsFunc(c.members, func(m *pb.Member) bool { return m.ID == c.leader && canLead(m) }) {
		c.leader = c.members[slices.IndexFunc(c.members, canLead)].ID
	}
	return c.leader
}

// Quorum counts the voting members of a Raft cluster.
type Quorum struct{ Voters, Up int }

// Holds reports whether most of the voters are up.
func (q Quorum) Holds() bool { return 2*q.Up > q.Voters }

// Quorum is that of the current cluster.
func (e *Etcd) Quorum() Quorum {
	if e.current == nil {
		return Quorum{}
	}
	return e.current.quorum()
}

// Members lists the addresses of the current cluster's members, learners included.
func (e *Etcd) Members() (addresses []netip.Addr) {
	for _, m := range e.current.members {
		addresses = append(addresses, hostOf(m.PeerURLs[0]))
	}
	return addresses
}

// Users lists the current cluster's users.
func (e *Etcd) Users() []string { return slices.Sorted(maps.Keys(e.current.data.users)) }

// start is ready once the member's cluster has a quorum.
func (e *Etcd) start(s *Server) (ready bool, err error) {
	if s.etcd == nil && !s.Disk.Has(etcdDatabase) {
		if err := e.initialize(s); err != nil || !s.Disk.Has(etcdDatabase) {
			return false, err
		}
	}
	if s.etcd == nil {
		key, _, _ := strings.Cut(s.Disk.Read(etcdDatabase), " ")
		cluster := e.clusters[key]
		member := cluster.memberAt(s.Address)
		if member == nil || cluster.identity(member) != s.Disk.Read(etcdDatabase) {
			return false, errors.New("the member has been permanently removed from the cluster")
		}
		member.Name, member.ClientURLs = s.Disk.Variable(etcdEnv, "ETCD_NAME"), []string{s.Disk.Variable(etcdEnv, "ETCD_ADVERTISE_CLIENT_URLS")}
		s.etcd = &etcdProcess{cluster, member, s.Disk.Read("/etc/etcd/pki/ca.crt"), s.Disk.Read("/etc/etcd/pki/peer-ca.crt")}
	}
	if ready = s.etcd.cluster.quorum().Holds(); ready {
		e.current = s.etcd.cluster
		s.Disk.Remove(etcdPermit)
	}
	return ready, nil
}

// initialize gives a member its first data, unless it has to wait for the cluster that it joins.
func (e *Etcd) initialize(s *Server) error {
	if !s.Disk.Has(etcdPermit) {
		return errors.New("/var/lib/etcd holds no data; refusing to start an empty etcd")
	}
	peers, cluster := s.Disk.Variable(etcdEnv, "ETCD_INITIAL_CLUSTER"), e.current
	if s.Disk.Variable(etcdEnv, "ETCD_INITIAL_CLUSTER_STATE") != "existing" {
		cluster = e.found(s.Disk.Variable(etcdEnv, "ETCD_INITIAL_CLUSTER_TOKEN"), peers, &etcdData{
			keys: map[string]etcdValue{}, users: map[string][]string{}, roles: map[string][]*authpb.Permission{}, objects: map[string]object{},
		})
	} else if !cluster.quorum().Holds() {
		return nil
	}
	switch member := cluster.memberAt(s.Address); {
	case member == nil, strings.Count(peers, "=") != len(cluster.members):
		return fmt.Errorf("error validating peerURLs: the cluster's %d members do not match %s", len(cluster.members), peers)
	case member.ClientURLs != nil:
		return errors.New("the member has already been bootstrapped")
	default:
		s.Disk.Write(etcdDatabase, 0o600, cluster.identity(member))
		return nil
	}
}

// dataVia returns the data if the server runs a voting member that has a quorum, and otherwise nil.
func dataVia(s *Server) *etcdData {
	if s == nil || s.etcd == nil || s.etcd.member.IsLearner || !s.etcd.cluster.quorum().Holds() {
		return nil
	}
	return s.etcd.cluster.data
}
