package etcd

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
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
	unlock, err := c.lockDefragmentation(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	_, err = c.Defragment(ctx, m.url(ClientPort))
	return err
}

// lockDefragmentation takes the lock that the members' timers take. Under the NOSPACE alarm nobody can take it, and no timer defragments.
func (c *Client) lockDefragmentation(ctx context.Context) (unlock func(), err error) {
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

// DisarmNoSpace clears the NOSPACE alarms. It leaves a CORRUPT alarm, which protects the data.
func (c *Client) DisarmNoSpace(ctx context.Context) error {
	raised, err := c.AlarmList(ctx)
	if err != nil {
		return err
	}
	for _, alarm := range raised.Alarms {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		if _, err := c.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
			return err
		}
	}
	return nil
}
