package flannel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/etcd"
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

// Seeded is the outcome of a seeding.
type Seeded struct {
	Config
	// Written is false if etcd held a config that means the same.
	Written bool `json:"written"`
}

// SeedOptions describe a config. What is left out is the cluster's or, with no
// cluster, a new cluster's, with flannel's own choice of length.
type SeedOptions struct {
	Network, Backend string
	SubnetLen        int
}

// Config checks the options, without asking etcd.
func (f *Client) Config(opts SeedOptions) (netcfg.Config, error) {
	usual := spec.Defaults().Flannel
	usual.SubnetLen = 0
	if f.cluster != nil {
		usual = f.cluster.Store.Cluster().Spec.Flannel
	}
	config, err := netcfg.CheckedConfig(cmp.Or(opts.Network, usual.Network.String()), cmp.Or(opts.SubnetLen, usual.SubnetLen), cmp.Or(opts.Backend, usual.Backend))
	if own := netcfg.NewConfig(usual); err == nil && f.cluster != nil && config != own {
		return config, failure.New(failure.Refused, "%s was made with another config, and its nodes work with no other", f.Etcd.Source).
			WithEvidence([]string{"- cluster: " + own.String(), "+ wanted:  " + config.String()}).WithFix("Leave out --network, --subnet-len and --backend.")
	}
	return config, err
}

// Seed puts the config if there is none. Until the context ends it waits for an
// etcd that is not up, and calls waiting once, with the first reason.
func (f *Client) Seed(ctx context.Context, config netcfg.Config, waiting func(reason string)) (Seeded, error) {
	retry := backoff.Policy{First: 250 * time.Millisecond, Max: 500 * time.Millisecond}
	for failures, reason := 1, ""; ; failures++ {
		seeded, err := f.seedOnce(ctx, config)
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
func (f *Client) seedOnce(ctx context.Context, config netcfg.Config) (seeded Seeded, err error) {
	err = f.with(ctx, func(client *etcd.Client) error {
		verdict, err := netcfg.Seed(ctx, client, f.Etcd.Prefix, config)
		if err == nil && !verdict.IsDone() {
			seeded.Written, err = netcfg.Put(ctx, client, f.Etcd.Prefix, config)
		}
		switch {
		case err != nil:
		case seeded.Written:
			seeded.Config, err = f.describe([]byte(config.String()))
		default:
			seeded.Config, err = f.read(ctx, client)
		}
		return err
	})
	return seeded, err
}

// Show reads the config. One that is absent, or that flannel refuses, is an error.
func (f *Client) Show(ctx context.Context) (config Config, err error) {
	err = f.with(ctx, func(client *etcd.Client) (err error) {
		config, err = f.read(ctx, client)
		return err
	})
	return config, err
}

func (f *Client) read(ctx context.Context, client *etcd.Client) (Config, error) {
	text, found, err := netcfg.Read(ctx, client, f.Etcd.Prefix)
	switch {
	case err != nil:
		return Config{}, err
	case !found:
		return Config{}, failure.New(failure.Failed, "there is no %s in that etcd, so no flanneld can start", netcfg.ConfigKey(f.Etcd.Prefix)).
			WithFix("Check the prefix, or put a config with `kcl flannel seed`. flannel does not see one that was written with etcd's v2 API.")
	}
	return f.describe(text)
}

func (f *Client) describe(text []byte) (config Config, err error) {
	config = Config{Etcd: f.Etcd, Key: netcfg.ConfigKey(f.Etcd.Prefix), Text: netcfg.Printable(text)}
	if config.Config, err = netcfg.Parse(text); err != nil {
		return config, failure.New(failure.Failed, "%s holds a config that flannel refuses: %w", config.Key, err).WithEvidence([]string{config.Text}).
			WithFix("Delete that key with etcdctl, and put another with `kcl flannel seed`.")
	}
	return config, nil
}

// Leases lists the leases that an etcd holds.
type Leases struct {
	Etcd   Etcd           `json:"etcd"`
	Leases []FlannelLease `json:"leases"`
}

// FlannelLease is a lease with all that etcd says of it.
type FlannelLease struct {
	observe.FlannelLease
	IPv6Subnet netip.Prefix `json:"ipv6Subnet,omitzero"`
	Backend    string       `json:"backend"`
	// A lease that is Reserved never runs out, and has no SecondsLeft.
	Reserved    bool  `json:"reserved"`
	SecondsLeft int64 `json:"secondsLeft,omitempty"`
}

// Leases lists the leases by subnet.
func (f *Client) Leases(ctx context.Context) (Leases, error) {
	list, names := Leases{Etcd: f.Etcd, Leases: []FlannelLease{}}, f.nodeNames()
	err := f.with(ctx, func(client *etcd.Client) error {
		leases, err := netcfg.Leases(ctx, client, f.Etcd.Prefix)
		if err != nil {
			return fmt.Errorf("read %s: %w", netcfg.LeasesKey(f.Etcd.Prefix), err)
		}
		left, err := netcfg.TimesLeft(ctx, client.Leases, leases)
		for i, l := range leases {
			list.Leases = append(list.Leases, FlannelLease{
				FlannelLease: observe.FlannelLease{Node: names[l.Address], Address: l.Address, Subnet: l.Subnet},
				IPv6Subnet:   l.IPv6Subnet, Backend: l.Backend, Reserved: l.Reserved(), SecondsLeft: int64(left[i].Seconds()),
			})
		}
		return err
	})
	return list, err
}
