package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/pki"
)

const (
	callTimeout = 10 * time.Second
	// MaintenanceTimeout bounds a compaction or a defragmentation, which rewrites the whole database.
	MaintenanceTimeout = 5 * time.Minute
)

// Client is a connection to an etcd cluster. Its fields are the parts of etcd's API that kcl uses.
type Client struct {
	clientv3.KV
	Connection
	Leases      LeaseAPI
	Members     MemberAPI
	Auth        AuthAPI
	Maintenance MaintenanceAPI
}

// DialFunc opens a connection to host:port.
type DialFunc = func(ctx context.Context, address string) (net.Conn, error)

// Connect logs in to the cluster's etcd as root. It returns at once; the first call dials.
func Connect(members []Member, ca pki.Pair, dial DialFunc) (*Client, error) {
	config, err := ca.ClientConfig(RootUser)
	if err != nil {
		return nil, err
	}
	return connect(Endpoints(members), config, dial, bounded)
}

func connect(endpoints []string, config *tls.Config, dial DialFunc, around ...grpc.UnaryClientInterceptor) (*Client, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints:   endpoints,
		TLS:         config,
		Logger:      zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial), grpc.WithChainUnaryInterceptor(around...)},
	})
	if err != nil {
		return nil, fmt.Errorf("create an etcd client: %w", err)
	}
	api := grpcAPI{client}
	return &Client{KV: client, Connection: api, Leases: api, Members: api, Auth: api, Maintenance: api}, nil
}

// bounded gives every call a deadline, since the client would wait forever for
// a member, and classifies the transient errors.
func bounded(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	limit := callTimeout
	if method == "/etcdserverpb.KV/Compact" || method == "/etcdserverpb.Maintenance/Defragment" {
		limit = MaintenanceTimeout
	}
	callCtx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := invoke(callCtx, method, request, reply, conn, opts...)
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded) {
		return failure.New(failure.Transient, "etcd did not answer: %s", status.Convert(err).Message())
	}
	if errors.Is(rpctypes.Error(err), rpctypes.ErrAuthOldRevision) {
		return failure.New(failure.Transient, "etcd's users changed while the call was under way")
	}
	if errors.Is(rpctypes.Error(err), rpctypes.ErrNoSpace) {
		return failure.New(failure.Failed, "etcd is out of space: %w", rpctypes.ErrNoSpace).WithFix("%s Then run the same command again.", health.NoSpaceFix)
	}
	return err
}

// ClusterID asks the cluster for its ID, with a read that needs a quorum.
func (c *Client) ClusterID(ctx context.Context) (string, error) {
	reply, err := c.Get(ctx, "health")
	if err != nil {
		return "", err
	}
	return strconv.FormatUint(reply.Header.ClusterId, 16), nil
}
