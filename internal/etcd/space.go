package etcd

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// CompactHistory drops every revision but the current one. It works under the NOSPACE alarm.
func (c *Client) CompactHistory(ctx context.Context) error {
	now, err := c.Get(ctx, "health")
	if err != nil {
		return err
	}
	if _, err := c.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical()); !errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	return nil
}

// DefragmentMember shrinks a member's database file to the data that is in use. The member serves no request meanwhile.
func (c *Client) DefragmentMember(ctx context.Context, m Member) error {
	unlock, err := c.Maintenance.LockDefragmentation(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	_, err = c.Maintenance.Defragment(ctx, m.url(ClientPort))
	return err
}

// DisarmNoSpace clears the NOSPACE alarms. It leaves a CORRUPT alarm, which protects the data.
func (c *Client) DisarmNoSpace(ctx context.Context) error {
	raised, err := c.Maintenance.AlarmList(ctx)
	if err != nil {
		return err
	}
	for _, alarm := range raised.Alarms {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		if _, err := c.Maintenance.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
			return err
		}
	}
	return nil
}
