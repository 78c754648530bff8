package etcd

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/status"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// snapshotSilence is how long a snapshot's stream may bring nothing.
const snapshotSilence = time.Minute

// Progress is how far one member has come.
type Progress struct {
	Revision int64
	Version  string
	// HasLeader is false of a member that is cut off from a quorum.
	HasLeader bool
}

// Progress asks one member, which needs no quorum.
func (c *Client) Progress(ctx context.Context, m Member) (Progress, error) {
	reply, err := c.Status(ctx, m.url(ClientPort))
	if err != nil {
		return Progress{}, err
	}
	return Progress{Revision: reply.Header.Revision, Version: reply.Version, HasLeader: reply.Leader != 0}, nil
}

// StreamSnapshot gives use a member's database and then its SHA-256, as `etcdctl snapshot save` writes them.
// It needs no quorum. The client's own call would not tell the size beforehand.
func (c *Client) StreamSnapshot(ctx context.Context, use func(size int64, content io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(snapshotSilence, cancel)
	defer silence.Stop()
	stream, err := pb.NewMaintenanceClient(c.ActiveConnection()).Snapshot(ctx, &pb.SnapshotRequest{})
	if err != nil {
		return snapshotBroke(err)
	}
	r := &snapshotReader{stream: stream, silence: silence}
	first, err := r.receive()
	if err != nil {
		return err
	}
	return use(int64(len(first.Blob))+int64(first.RemainingBytes)+sha256.Size, r)
}

type snapshotReader struct {
	stream  pb.Maintenance_SnapshotClient
	silence *time.Timer
	rest    []byte
}

func (r *snapshotReader) receive() (*pb.SnapshotResponse, error) {
	r.silence.Reset(snapshotSilence)
	reply, err := r.stream.Recv()
	if err != nil {
		return nil, snapshotBroke(err)
	}
	r.rest = reply.Blob
	return reply, nil
}

// Read never gives io.EOF: a stream that ends before its size is broken.
func (r *snapshotReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if _, err := r.receive(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func snapshotBroke(err error) error {
	return failure.New(failure.Transient, "etcd's snapshot broke off: %s", status.Convert(err).Message())
}

// NoUsers checks that there is no user that unwanted is true of.
func (c *Client) NoUsers(ctx context.Context, unwanted func(name string) bool) (engine.Verdict, error) {
	list, err := c.UserList(ctx)
	if err != nil {
		return engine.Verdict{}, err
	}
	var names []string
	for _, name := range list.Users {
		if unwanted(name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return engine.Done(""), nil
	}
	return engine.Change("remove the users "+strings.Join(names, ", "), func(ctx context.Context) error {
		for _, name := range names {
			if _, err := c.UserDelete(ctx, name); err != nil && !errors.Is(err, rpctypes.ErrUserNotFound) {
				return err
			}
		}
		return nil
	}), nil
}
