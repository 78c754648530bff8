package etcd

import (
	"context"
	"crypto/sha256"
	"io"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/status"

	"example.com/kcl/internal/failure"
)

// StreamSnapshot calls use with a member's database followed by its SHA-256, which is what `etcdctl snapshot save` writes.
// It needs no quorum.
func (c *Client) StreamSnapshot(ctx context.Context, use func(size int64, content io.Reader) error) error {
	return c.Maintenance.StreamSnapshot(ctx, use)
}

// StreamSnapshot uses the gRPC stream itself, because the library's call does not give the size in advance.
func (c grpcAPI) StreamSnapshot(ctx context.Context, use func(size int64, content io.Reader) error) error {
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

// snapshotSilence is how long a snapshot's stream may bring nothing.
const snapshotSilence = time.Minute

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
	return failure.New(failure.Transient, "etcd's snapshot was interrupted: %s", status.Convert(err).Message())
}
