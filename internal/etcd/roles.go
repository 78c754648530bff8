package etcd

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/kcl/internal/engine"
)

// Grant lets a role read a key or, with Tree, read and write every key that
// starts with it.
type Grant struct {
	Key  string
	Tree bool
}

func (g Grant) permission() (end string, access authpb.Permission_Type) {
	if g.Tree {
		return clientv3.GetPrefixRangeEnd(g.Key), clientv3.PermReadWrite
	}
	return "", clientv3.PermRead
}

// change wraps a call whose reply is of no interest.
func change[T any](summary string, call func(context.Context) (T, error)) (engine.Verdict, error) {
	return engine.Change(summary, func(ctx context.Context) error {
		_, err := call(ctx)
		return err
	}), nil
}

// Role checks that a role exists with these grants.
func (c *Client) Role(ctx context.Context, name string, grants ...Grant) (engine.Verdict, error) {
	role, err := c.Auth.RoleGet(ctx, name)
	if errors.Is(err, rpctypes.ErrRoleNotFound) {
		return change("add the role "+name, func(ctx context.Context) (any, error) { return c.Auth.RoleAdd(ctx, name) })
	}
	if err != nil {
		return engine.Verdict{}, err
	}
	for _, grant := range grants {
		end, access := grant.permission()
		if !slices.ContainsFunc(role.Perm, func(p *authpb.Permission) bool {
			return string(p.Key) == grant.Key && string(p.RangeEnd) == end && p.PermType == access
		}) {
			return change("grant "+grant.Key+" to "+name, func(ctx context.Context) (any, error) {
				return c.Auth.RoleGrantPermission(ctx, name, grant.Key, end, clientv3.PermissionType(access))
			})
		}
	}
	return engine.Done(""), nil
}

// User checks that a user exists with the role. It has no password, so only a
// certificate logs it in.
func (c *Client) User(ctx context.Context, name, role string) (engine.Verdict, error) {
	user, err := c.Auth.UserGet(ctx, name)
	switch {
	case errors.Is(err, rpctypes.ErrUserNotFound):
		return change("add the user "+name, func(ctx context.Context) (any, error) {
			return c.Auth.UserAddWithOptions(ctx, name, "", &clientv3.UserAddOptions{NoPassword: true})
		})
	case err != nil:
		return engine.Verdict{}, err
	case !slices.Contains(user.Roles, role):
		return change("give "+name+" the role "+role, func(ctx context.Context) (any, error) { return c.Auth.UserGrantRole(ctx, name, role) })
	}
	return engine.Done(""), nil
}

// AuthEnabled checks that etcd holds every client to its roles.
func (c *Client) AuthEnabled(ctx context.Context) (engine.Verdict, error) {
	if verdict, err := c.User(ctx, RootUser, RootUser); err != nil || !verdict.IsDone() {
		return verdict, err
	}
	status, err := c.Auth.AuthStatus(ctx)
	if err != nil || status.Enabled {
		return engine.Done(""), err
	}
	return change("enforce roles", c.Auth.AuthEnable)
}

// UserRemoved checks that a node's certificate logs nobody in.
func (c *Client) UserRemoved(ctx context.Context, name string) (engine.Verdict, error) {
	switch _, err := c.Auth.UserGet(ctx, name); {
	case errors.Is(err, rpctypes.ErrUserNotFound):
		return engine.Done(""), nil
	case err != nil:
		return engine.Verdict{}, err
	}
	return change("remove the user "+name, func(ctx context.Context) (any, error) { return c.Auth.UserDelete(ctx, name) })
}

// NoUsers checks that there is no user that unwanted is true of.
func (c *Client) NoUsers(ctx context.Context, unwanted func(name string) bool) (engine.Verdict, error) {
	list, err := c.Auth.UserList(ctx)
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
			if _, err := c.Auth.UserDelete(ctx, name); err != nil && !errors.Is(err, rpctypes.ErrUserNotFound) {
				return err
			}
		}
		return nil
	}), nil
}
