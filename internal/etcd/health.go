package etcd

import (
	"context"
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"example.com/kcl/internal/health"
)

// Health asks one member for its status, which needs no quorum. The error, which is also in the result,
// says that the member does not answer, has no leader, or has an alarm other than NOSPACE.
func (c *Client) Health(ctx context.Context, m Member) (health.EtcdMember, error) {
	reply, err := c.Maintenance.Status(ctx, m.url(ClientPort))
	if err != nil {
		return health.EtcdMember{Err: err}, err
	}
	member := health.EtcdMember{Leader: reply.Leader == reply.Header.MemberId, Version: reply.Version, Bytes: reply.DbSize, Quota: reply.DbSizeQuota}
	var problems []string
	for _, problem := range reply.Errors {
		if strings.Contains(problem, etcdserverpb.AlarmType_NOSPACE.String()) {
			member.NoSpace = true
		} else {
			problems = append(problems, strings.TrimSpace(problem))
		}
	}
	if len(problems) > 0 {
		member.Err = errors.New(strings.Join(problems, "; "))
	}
	return member, member.Err
}

// Progress is how far one member has come.
type Progress struct {
	Revision int64
	Version  string
	// HasLeader is false of a member that is cut off from a quorum.
	HasLeader bool
}

// Progress asks one member, which needs no quorum.
func (c *Client) Progress(ctx context.Context, m Member) (Progress, error) {
	reply, err := c.Maintenance.Status(ctx, m.url(ClientPort))
	if err != nil {
		return Progress{}, err
	}
	return Progress{Revision: reply.Header.Revision, Version: reply.Version, HasLeader: reply.Leader != 0}, nil
}
