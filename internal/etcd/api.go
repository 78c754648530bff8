package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"google.golang.org/grpc/connectivity"
)

// Connection is the transport under a Client.
type Connection interface {
	// Redial dials at once if the last attempt failed. After a long outage, the next one would otherwise be minutes away.
	Redial(ctx context.Context)
	Close() error
}

// LeaseAPI reads etcd's leases, which make flannel's subnet leases expire.
type LeaseAPI interface {
	TimeToLive(ctx context.Context, id clientv3.LeaseID, opts ...clientv3.LeaseOption) (*clientv3.LeaseTimeToLiveResponse, error)
}

// MemberAPI reads and changes the membership.
type MemberAPI interface {
	MemberList(ctx context.Context, opts ...clientv3.OpOption) (*clientv3.MemberListResponse, error)
	MemberAddAsLearner(ctx context.Context, peerURLs []string) (*clientv3.MemberAddResponse, error)
	MemberRemove(ctx context.Context, id uint64) (*clientv3.MemberRemoveResponse, error)
	// PromoteVia asks the member at an endpoint to promote a learner.
	PromoteVia(ctx context.Context, endpoint string, id uint64) error
	MoveLeader(ctx context.Context, id uint64) (*clientv3.MoveLeaderResponse, error)
}

// AuthAPI manages users and roles.
type AuthAPI interface {
	AuthStatus(ctx context.Context) (*clientv3.AuthStatusResponse, error)
	AuthEnable(ctx context.Context) (*clientv3.AuthEnableResponse, error)
	RoleGet(ctx context.Context, role string) (*clientv3.AuthRoleGetResponse, error)
	RoleAdd(ctx context.Context, role string) (*clientv3.AuthRoleAddResponse, error)
	RoleGrantPermission(ctx context.Context, role, key, rangeEnd string, access clientv3.PermissionType) (*clientv3.AuthRoleGrantPermissionResponse, error)
	UserList(ctx context.Context) (*clientv3.AuthUserListResponse, error)
	UserGet(ctx context.Context, user string) (*clientv3.AuthUserGetResponse, error)
	UserAddWithOptions(ctx context.Context, user, password string, options *clientv3.UserAddOptions) (*clientv3.AuthUserAddResponse, error)
	UserGrantRole(ctx context.Context, user, role string) (*clientv3.AuthUserGrantRoleResponse, error)
	UserDelete(ctx context.Context, user string) (*clientv3.AuthUserDeleteResponse, error)
}

// MaintenanceAPI observes and maintains single members.
type MaintenanceAPI interface {
	Status(ctx context.Context, endpoint string) (*clientv3.StatusResponse, error)
	AlarmList(ctx context.Context) (*clientv3.AlarmResponse, error)
	AlarmDisarm(ctx context.Context, alarm *clientv3.AlarmMember) (*clientv3.AlarmResponse, error)
	Defragment(ctx context.Context, endpoint string) (*clientv3.DefragmentResponse, error)
	// LockDefragmentation takes the lock that the members' defragmentation timers also take.
	LockDefragmentation(ctx context.Context) (unlock func(), err error)
	StreamSnapshot(ctx context.Context, use func(size int64, content io.Reader) error) error
}

const redialTimeout = time.Second

// grpcAPI adds to etcd's client library the calls that it lacks.
type grpcAPI struct{ *clientv3.Client }

func (c grpcAPI) Redial(ctx context.Context) {
	// gRPC's reset is not safe on a connection that is still being set up.
	if conn := c.ActiveConnection(); conn.GetState() == connectivity.TransientFailure {
		conn.ResetConnectBackoff()
		// Until the new attempt has succeeded, a call that does not wait would repeat the last error.
		ctx, cancel := context.WithTimeout(ctx, redialTimeout)
		defer cancel()
		conn.WaitForStateChange(ctx, connectivity.TransientFailure)
	}
}

func (c grpcAPI) PromoteVia(ctx context.Context, endpoint string, id uint64) error {
	conn, err := c.Dial(endpoint)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = clientv3.NewClusterFromClusterClient(etcdserverpb.NewClusterClient(conn), c.Client).MemberPromote(ctx, id)
	return err
}

// LockDefragmentation succeeds without the lock under the NOSPACE alarm: nobody can take it then, so no timer defragments.
func (c grpcAPI) LockDefragmentation(ctx context.Context) (unlock func(), err error) {
	session, err := concurrency.NewSession(c.Client, concurrency.WithContext(ctx), concurrency.WithTTL(defragLockSeconds))
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return func() {}, nil
	} else if err != nil {
		return nil, err
	}
	// A lease that cannot be revoked expires.
	unlock = func() { _ = session.Close() }
	if err := concurrency.NewMutex(session, defragLock).Lock(ctx); err != nil && !errors.Is(err, rpctypes.ErrNoSpace) {
		unlock()
		return nil, fmt.Errorf("wait for the defragmentation of another member to end: %w", err)
	}
	return unlock, nil
}
