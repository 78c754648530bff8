package fakecluster

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/testkit/fakehost"
)

// Connect takes the place of etcd.Connect. Each call dials a member, so it fails if the way there is down.
func (e *Etcd) Connect(members []etcd.Member, _ pki.Pair, dial etcd.DialFunc) (*etcd.Client, error) {
	c := etcdConn{world: e.world, endpoints: etcd.Endpoints(members), dial: dial}
	return &etcd.Client{
		KV: clientv3.NewKVFromKVClient(etcdKV{conn: c}, nil), Connection: c,
		Leases: etcdMaintenance{c}, Members: etcdMembers{c}, Auth: etcdAuth{c}, Maintenance: etcdMaintenance{c},
	}, nil
}

type etcdConn struct {
	world     *World
	endpoints []string
	dial      etcd.DialFunc
}

func (etcdConn) Redial(context.Context) {}

func (etcdConn) Close() error { return nil }

var errNoQuorum = errors.New("etcdserver: no leader")

// on calls use, with the world locked, for each endpoint's server until one has a quorum.
func (c etcdConn) on(ctx context.Context, endpoints []string, use func(*Server) error) error {
	cause := errNoAnswer
	for _, endpoint := range endpoints {
		conn, err := c.dial(ctx, strings.TrimPrefix(endpoint, "https://"))
		if err != nil {
			cause = err
			continue
		}
		socket := conn.(*fakehost.Socket)
		c.world.Lock()
		if s := (software{c.world}).server(socket.Machine); socket.Open() && s.etcd != nil {
			err = use(s)
		} else {
			err = errNoQuorum
		}
		c.world.Unlock()
		if socket.Close(); !errors.Is(err, errNoQuorum) {
			return err
		}
		cause = err
	}
	return failure.New(failure.Transient, "etcd did not answer: %v", cause)
}

// read needs a quorum.
func (c etcdConn) read(ctx context.Context, use func(*etcdCluster) error) error {
	return c.on(ctx, c.endpoints, func(s *Server) error {
		if dataVia(s) == nil {
			return errNoQuorum
		}
		return use(s.etcd.cluster)
	})
}

func (c etcdConn) write(ctx context.Context, change func(*etcdCluster) error) error {
	return c.read(ctx, func(cluster *etcdCluster) error {
		defer c.world.Settle()
		return change(cluster)
	})
}

// etcdKV has the calls that kcl makes. Any other is a nil dereference.
type etcdKV struct {
	pb.KVClient
	conn etcdConn
}

func (c *etcdCluster) header() *pb.ResponseHeader {
	return &pb.ResponseHeader{ClusterId: c.id, Revision: c.data.revision}
}

func (c *etcdCluster) get(r *pb.RangeRequest) *pb.RangeResponse {
	reply := &pb.RangeResponse{Header: c.header()}
	for _, key := range slices.Sorted(maps.Keys(c.data.keys)) {
		if key == string(r.Key) || key > string(r.Key) && key < string(r.RangeEnd) {
			reply.Kvs = append(reply.Kvs, &mvccpb.KeyValue{Key: []byte(key), Value: []byte(c.data.keys[key].value), Lease: c.data.keys[key].lease})
		}
	}
	return reply
}

func (kv etcdKV) Range(ctx context.Context, r *pb.RangeRequest, _ ...grpc.CallOption) (reply *pb.RangeResponse, err error) {
	err = kv.conn.read(ctx, func(c *etcdCluster) error { reply = c.get(r); return nil })
	return reply, err
}

func (kv etcdKV) DeleteRange(ctx context.Context, r *pb.DeleteRangeRequest, _ ...grpc.CallOption) (*pb.DeleteRangeResponse, error) {
	return &pb.DeleteRangeResponse{}, kv.conn.write(ctx, func(c *etcdCluster) error { delete(c.data.keys, string(r.Key)); return nil })
}

func (kv etcdKV) Compact(ctx context.Context, _ *pb.CompactionRequest, _ ...grpc.CallOption) (*pb.CompactionResponse, error) {
	return &pb.CompactionResponse{}, kv.conn.read(ctx, func(*etcdCluster) error { return nil })
}

// Txn takes one comparison, for equality of a key's create revision or lease.
func (kv etcdKV) Txn(ctx context.Context, r *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	reply := &pb.TxnResponse{}
	return reply, kv.conn.write(ctx, func(c *etcdCluster) error {
		test, operations := r.Compare[0], r.Failure
		stored := c.data.keys[string(test.Key)]
		if reply.Succeeded = stored.created == test.GetCreateRevision(); test.Target == pb.Compare_LEASE {
			reply.Succeeded = stored.lease == test.GetLease()
		}
		if reply.Succeeded {
			operations = r.Success
		}
		for _, op := range operations {
			if put := op.GetRequestPut(); put != nil {
				c.data.put(string(put.Key), string(put.Value), put.Lease)
			} else if get := op.GetRequestRange(); get != nil {
				reply.Responses = append(reply.Responses, &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: c.get(get)}})
			} else {
				delete(c.data.keys, string(op.GetRequestDeleteRange().Key))
			}
		}
		return nil
	})
}

type etcdMembers struct{ conn etcdConn }

func (e etcdMembers) MemberList(ctx context.Context, _ ...clientv3.OpOption) (*clientv3.MemberListResponse, error) {
	reply := &clientv3.MemberListResponse{}
	return reply, e.conn.read(ctx, func(c *etcdCluster) error {
		for _, m := range c.members {
			reply.Members = append(reply.Members, &pb.Member{ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs, IsLearner: m.IsLearner})
		}
		return nil
	})
}

// MemberAddAsLearner refuses while a voter is down or there is another learner, as etcd does.
func (e etcdMembers) MemberAddAsLearner(ctx context.Context, peerURLs []string) (*clientv3.MemberAddResponse, error) {
	return &clientv3.MemberAddResponse{}, e.conn.write(ctx, func(c *etcdCluster) error {
		switch q := c.quorum(); {
		case q.Up < q.Voters:
			return rpctypes.ErrUnhealthy
		case len(c.members) > q.Voters:
			return rpctypes.ErrTooManyLearners
		}
		c.members = append(c.members, &pb.Member{ID: c.world.Etcd.newID(), PeerURLs: peerURLs, IsLearner: true})
		return nil
	})
}

func (e etcdMembers) change(ctx context.Context, id uint64, change func(*etcdCluster, *pb.Member) error) error {
	return e.conn.write(ctx, func(c *etcdCluster) error {
		if i := slices.IndexFunc(c.members, func(m *pb.Member) bool { return m.ID == id }); i >= 0 {
			return change(c, c.members[i])
		}
		return rpctypes.ErrMemberNotFound
	})
}

// MemberRemove leaves out etcd's own check of the quorum, so that only kcl's check protects it.
func (e etcdMembers) MemberRemove(ctx context.Context, id uint64) (*clientv3.MemberRemoveResponse, error) {
	return &clientv3.MemberRemoveResponse{}, e.change(ctx, id, func(c *etcdCluster, m *pb.Member) error {
		if s := c.serverOf(m); s != nil {
			c.world.Destroying(s, LossOfMember)
			s.Systemd.Crash(EtcdUnit)
		}
		c.members = slices.DeleteFunc(c.members, func(other *pb.Member) bool { return other == m })
		return nil
	})
}

func (e etcdMembers) PromoteVia(ctx context.Context, endpoint string, id uint64) error {
	e.conn.endpoints = []string{endpoint}
	return e.change(ctx, id, func(c *etcdCluster, m *pb.Member) error {
		if c.serverOf(m) == nil {
			return rpctypes.ErrMemberLearnerNotReady
		}
		m.IsLearner = false
		return nil
	})
}

func (e etcdMembers) MoveLeader(ctx context.Context, id uint64) (*clientv3.MoveLeaderResponse, error) {
	return &clientv3.MoveLeaderResponse{}, e.change(ctx, id, func(c *etcdCluster, _ *pb.Member) error { c.leader = id; return nil })
}

type etcdAuth struct{ conn etcdConn }

func (a etcdAuth) AuthStatus(ctx context.Context) (*clientv3.AuthStatusResponse, error) {
	reply := &clientv3.AuthStatusResponse{}
	return reply, a.conn.read(ctx, func(c *etcdCluster) error { reply.Enabled = c.data.auth; return nil })
}

func (a etcdAuth) AuthEnable(ctx context.Context) (*clientv3.AuthEnableResponse, error) {
	return nil, a.conn.write(ctx, func(c *etcdCluster) error { c.data.auth = true; return nil })
}

func (a etcdAuth) RoleGet(ctx context.Context, role string) (*clientv3.AuthRoleGetResponse, error) {
	reply := &clientv3.AuthRoleGetResponse{}
	return reply, a.conn.read(ctx, func(c *etcdCluster) error {
		var found bool
		if reply.Perm, found = c.data.roles[role]; !found {
			return rpctypes.ErrRoleNotFound
		}
		return nil
	})
}

func (a etcdAuth) RoleAdd(ctx context.Context, role string) (*clientv3.AuthRoleAddResponse, error) {
	return nil, a.conn.write(ctx, func(c *etcdCluster) error { c.data.roles[role] = nil; return nil })
}

func (a etcdAuth) RoleGrantPermission(ctx context.Context, role, key, end string, access clientv3.PermissionType) (*clientv3.AuthRoleGrantPermissionResponse, error) {
	return nil, a.conn.write(ctx, func(c *etcdCluster) error {
		c.data.roles[role] = append(slices.Clip(c.data.roles[role]), &authpb.Permission{Key: []byte(key), RangeEnd: []byte(end), PermType: authpb.Permission_Type(access)})
		return nil
	})
}

func (a etcdAuth) UserList(ctx context.Context) (*clientv3.AuthUserListResponse, error) {
	reply := &clientv3.AuthUserListResponse{}
	return reply, a.conn.read(ctx, func(c *etcdCluster) error { reply.Users = slices.Sorted(maps.Keys(c.data.users)); return nil })
}

func (a etcdAuth) UserGet(ctx context.Context, user string) (*clientv3.AuthUserGetResponse, error) {
	reply := &clientv3.AuthUserGetResponse{}
	return reply, a.conn.read(ctx, func(c *etcdCluster) error {
		var found bool
		if reply.Roles, found = c.data.users[user]; !found {
			return rpctypes.ErrUserNotFound
		}
		return nil
	})
}

func (a etcdAuth) UserAddWithOptions(ctx context.Context, user, _ string, _ *clientv3.UserAddOptions) (*clientv3.AuthUserAddResponse, error) {
	return nil, a.conn.write(ctx, func(c *etcdCluster) error { c.data.users[user] = nil; return nil })
}

func (a etcdAuth) UserGrantRole(ctx context.Context, user, role string) (*clientv3.AuthUserGrantRoleResponse, error) {
	return nil, a.conn.write(ctx, func(c *etcdCluster) error { c.data.users[user] = []string{role}; return nil })
}

func (a etcdAuth) UserDelete(ctx context.Context, user string) (*clientv3.AuthUserDeleteResponse, error) {
	return nil, a.conn.write(ctx, func(c *etcdCluster) error { delete(c.data.users, user); return nil })
}

// etcdMaintenance is that of a database that never fills up.
type etcdMaintenance struct{ conn etcdConn }

func (m etcdMaintenance) Status(ctx context.Context, endpoint string) (reply *clientv3.StatusResponse, err error) {
	err = m.conn.on(ctx, []string{endpoint}, func(s *Server) error {
		c := s.etcd.cluster
		reply = &clientv3.StatusResponse{Header: c.header(), Leader: c.leaderID(), Version: s.Disk.Read(binDir + "etcd"), DbSize: 1 << 20, DbSizeQuota: etcd.DefaultQuota}
		reply.Header.MemberId = s.etcd.member.ID
		return nil
	})
	return reply, err
}

func (m etcdMaintenance) Defragment(ctx context.Context, endpoint string) (*clientv3.DefragmentResponse, error) {
	return nil, m.conn.on(ctx, []string{endpoint}, func(*Server) error { return nil })
}

func (etcdMaintenance) AlarmList(context.Context) (*clientv3.AlarmResponse, error) {
	return &clientv3.AlarmResponse{}, nil
}

func (etcdMaintenance) AlarmDisarm(context.Context, *clientv3.AlarmMember) (*clientv3.AlarmResponse, error) {
	return &clientv3.AlarmResponse{}, nil
}

func (etcdMaintenance) LockDefragmentation(context.Context) (func(), error) { return func() {}, nil }

func (etcdMaintenance) TimeToLive(context.Context, clientv3.LeaseID, ...clientv3.LeaseOption) (*clientv3.LeaseTimeToLiveResponse, error) {
	const day = 24 * 60 * 60
	return &clientv3.LeaseTimeToLiveResponse{TTL: day}, nil
}

func (m etcdMaintenance) StreamSnapshot(ctx context.Context, use func(int64, io.Reader) error) error {
	var database string
	err := m.conn.on(ctx, m.conn.endpoints, func(s *Server) error { database = m.conn.world.snapshots.save(s.etcd.cluster.data); return nil })
	if err != nil {
		return err
	}
	return use(int64(len(database)), strings.NewReader(database))
}
