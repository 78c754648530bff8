// Package flannel implements `kcl flannel`, which seeds and reads flannel's keys in a cluster's etcd or in any other.
package flannel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/spec"
)

// Config is the config that an etcd holds.
type Config struct {
	Etcd Etcd   `json:"etcd"`
	Key  string `json:"key"`
	// Text is the key's value, with any pre-shared key hidden.
	Text   string                 `json:"text"`
	Config netcfg.EffectiveConfig `json:"config"`
}

// Seeded is the result of Seed.
type Seeded struct {
	Config
	// Written is false if etcd held a config that means the same.
	Written bool `json:"written"`
}

// SeedOptions describe a config. An empty field takes the cluster's value. Without a
// cluster it takes kcl's default, except that flannel chooses the subnet length.
type SeedOptions struct {
	Network, Backend string
	SubnetLen        int
}

// Config validates the options and returns the config that they describe. It does not contact etcd.
func (c *Client) Config(opts SeedOptions) (netcfg.Config, error) {
	defaults := spec.Defaults().Flannel
	defaults.SubnetLen = 0
	if c.cluster != nil {
		defaults = c.cluster.Store.Cluster().Spec.Flannel
	}
	config, err := netcfg.CheckedConfig(cmp.Or(opts.Network, defaults.Network.String()), cmp.Or(opts.SubnetLen, defaults.SubnetLen), cmp.Or(opts.Backend, defaults.Backend))
	if own := netcfg.NewConfig(defaults); err == nil && c.cluster != nil && config != own {
		return config, failure.New(failure.Refused, "%s was created with another config, and its nodes work only with that config", c.Etcd.Source).
			WithEvidence([]string{"- cluster: " + own.String(), "+ wanted:  " + config.String()}).WithFix("Leave out --network, --subnet-len and --backend.")
	}
	return config, err
}

// Seed writes the config if etcd has none. Until the context ends it waits for an
// etcd that is not up, and calls waiting once, with the first reason.
func (c *Client) Seed(ctx context.Context, config netcfg.Config, waiting func(reason string)) (Seeded, error) {
	retry := backoff.Policy{First: 250 * time.Millisecond, Max: 500 * time.Millisecond}
	for failures, reason := 1, ""; ; failures++ {
		seeded, err := c.seedOnce(ctx, config)
		switch {
		case err == nil:
			return seeded, nil
		case ctx.Err() != nil:
		case failure.Describe(err).Evidence != nil:
			return seeded, failure.New(failure.Refused, "%w", err)
		case !failure.Is(err, failure.Transient):
			return seeded, err
		case reason == "":
			waiting(err.Error())
			fallthrough
		default:
			reason = err.Error()
		}
		if retry.Wait(ctx, failures) != nil {
			if errors.Is(ctx.Err(), context.Canceled) {
				return seeded, ctx.Err()
			}
			return seeded, failure.New(failure.Failed, "timed out waiting for etcd: %s", cmp.Or(reason, "it did not answer")).
				WithFix("Check that etcd runs at that address and that http or https is right for it, or allow more time with --timeout.")
		}
	}
}

// seedOnce reads first, so that a login that may only read can confirm a config.
func (c *Client) seedOnce(ctx context.Context, config netcfg.Config) (seeded Seeded, err error) {
	client, err := c.reach(ctx)
	if err != nil {
		return seeded, err
	}
	verdict, err := netcfg.Seed(ctx, client, c.Etcd.Prefix, config)
	if err == nil && !verdict.IsDone() {
		seeded.Written, err = netcfg.Put(ctx, client, c.Etcd.Prefix, config)
	}
	if err == nil {
		seeded.Config, err = c.Show(ctx)
	}
	return seeded, err
}

// Show reads the config. One that is absent, or that flannel refuses, is an error.
func (c *Client) Show(ctx context.Context) (Config, error) {
	client, err := c.reach(ctx)
	if err != nil {
		return Config{}, err
	}
	text, found, err := netcfg.Read(ctx, client, c.Etcd.Prefix)
	config := Config{Etcd: c.Etcd, Key: netcfg.ConfigKey(c.Etcd.Prefix), Text: netcfg.Printable(text)}
	switch {
	case err != nil:
		return config, err
	case !found:
		return config, failure.New(failure.Failed, "there is no %s in that etcd, so no flanneld can start", config.Key).
			WithFix("Check the prefix, or write a config with `kcl flannel seed`. flannel does not see one that was written with etcd's v2 API.")
	}
	if config.Config, err = netcfg.Parse(text); err != nil {
		return config, failure.New(failure.Failed, "%s holds a config that flannel refuses: %w", config.Key, err).WithEvidence([]string{config.Text}).
			WithFix("Delete that key with etcdctl, and write a new config with `kcl flannel seed`.")
	}
	return config, nil
}

// Leases lists the leases that an etcd holds.
type Leases struct {
	Etcd   Etcd    `json:"etcd"`
	Leases []Lease `json:"leases"`
}

// Lease is one subnet lease, with everything that etcd records about it.
type Lease struct {
	observe.FlannelLease
	IPv6Subnet netip.Prefix `json:"ipv6Subnet,omitzero"`
	Backend    string       `json:"backend"`
	// A lease that is Reserved never expires, and has no SecondsLeft.
	Reserved    bool  `json:"reserved"`
	SecondsLeft int64 `json:"secondsLeft,omitempty"`
}

// Leases lists the leases by subnet.
func (c *Client) Leases(ctx context.Context) (Leases, error) {
	list, names := Leases{Etcd: c.Etcd, Leases: []Lease{}}, c.nodeNames()
	client, err := c.reach(ctx)
	if err != nil {
		return list, err
	}
	leases, err := netcfg.Leases(ctx, client, c.Etcd.Prefix)
	if err != nil {
		return list, fmt.Errorf("read %s: %w", netcfg.LeasesKey(c.Etcd.Prefix), err)
	}
	left, err := netcfg.TimesLeft(ctx, client.Leases, leases)
	for i, l := range leases {
		list.Leases = append(list.Leases, Lease{
			FlannelLease: observe.FlannelLease{Node: names[l.Address], Address: l.Address, Subnet: l.Subnet},
			IPv6Subnet:   l.IPv6Subnet, Backend: l.Backend, Reserved: l.Reserved(), SecondsLeft: int64(left[i].Seconds()),
		})
	}
	return list, err
}
