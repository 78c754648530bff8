package etcd

import (
	"context"
	"errors"
	"strings"
)

// Health is what a member says of itself.
type Health struct {
	Leader  bool
	Version string
	// Bytes is the size of its database.
	Bytes int64
}

// Health asks one member, which needs no quorum. A member that has no leader, or
// an alarm, gives an error beside its answer.
func (c *Client) Health(ctx context.Context, m Member) (Health, error) {
	reply, err := c.Status(ctx, m.url(ClientPort))
	if err != nil {
		return Health{}, err
	}
	health := Health{Leader: reply.Leader == reply.Header.MemberId, Version: reply.Version, Bytes: reply.DbSize}
	if len(reply.Errors) > 0 {
		err = errors.New(strings.Join(reply.Errors, "; "))
	}
	return health, err
}
