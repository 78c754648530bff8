package kube

import (
	"cmp"
	"context"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

const (
	configPath = systemCore + "secrets/" + addons.ConfigSecret

	// ConfigEdited says that the Secret with cloud.conf has drifted.
	ConfigEdited = "the Secret kube-system/" + addons.ConfigSecret + " was edited in the cluster"
	// ConfigWayOut says how to end that.
	ConfigWayOut = "Copy what you want to keep of it to addons.cloudConfig, run `kubectl -n kube-system delete secret " + addons.ConfigSecret +
		"`, and run `kcl apply`, or `kcl create` again if that has not finished."
)

// LiveConfig is the Secret with cloud.conf, as the cluster has it.
type LiveConfig struct {
	Exists bool
	// written is the digest of what kcl last wrote, and actual of what it holds.
	written, actual string
	uid, version    string
}

// Edited reports whether somebody else has changed it.
func (c LiveConfig) Edited() bool { return c.Exists && c.actual != c.written }

// CloudConfig reads the Secret. saved is the digest in the state, which serves
// for a Secret that was replaced whole, and so has lost its own.
func (a *API) CloudConfig(ctx context.Context, saved string) (LiveConfig, error) {
	var live addons.Object
	found, err := a.get(ctx, configPath, &live.Object)
	return LiveConfig{
		Exists: found, written: cmp.Or(live.GetAnnotations()[ownManager.annotation()], saved), actual: digest(live.Object["data"]),
		uid: string(live.GetUID()), version: live.GetResourceVersion(),
	}, err
}

// cloudConfig keeps the Secret in step with the file, and gives what the add-ons are made from.
func (b Builder) cloudConfig(after *engine.Step) engine.Out[addons.Inputs] {
	step := b.Graph.Add(engine.Step{ID: "addon/cloud-config", Title: "cloud.conf", Phase: PhaseAddons}).After(after)
	var (
		in         = addons.Inputs{Cluster: b.Cluster, APIHost: APIName, APIPort: APIPort}
		configured = engine.Once(func(ctx context.Context) (_ engine.Verdict, err error) {
			in.Config, err = b.Addons.Configure(ctx)
			return engine.Done(""), err
		})
		proxy = b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) {
			if secret := in.Config.ProxySecret(); secret != nil {
				return api.applied(ctx, ownManager, secret)
			}
			return engine.Done(""), nil
		})
		written = b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) {
			live, err := api.CloudConfig(ctx, b.Addons.Record.ConfigDigest())
			if err != nil {
				return engine.Verdict{}, err
			}
			// A Secret that is made anew has another, which restarts the pods that read the old one.
			in.Salt = live.uid
			return b.writeConfig(api, live, in.Config.Secret())
		})
	)
	return engine.Output(step, func(ctx context.Context) (addons.Inputs, engine.Verdict, error) {
		verdict, err := engine.Sequence(configured, proxy, written)(ctx)
		return in, verdict, err
	})
}

func (b Builder) writeConfig(api *API, live LiveConfig, secret *addons.Object) (engine.Verdict, error) {
	wanted := digest(secret.Object["data"])
	switch {
	case live.Edited() && live.written == wanted:
		return engine.Done("edited in the cluster, and kept"), nil
	case live.Exists && live.written == wanted:
		return engine.Done(""), b.Addons.Record.ConfigWritten(wanted)
	case live.Edited() && live.actual != wanted:
		return engine.Verdict{}, failure.New(failure.Refused, "%s, and what kcl would write there has changed too", ConfigEdited).WithFix("%s", ConfigWayOut)
	}
	return engine.Change("write "+addons.Name(secret), func(ctx context.Context) error {
		// It holds no edit, and the version makes sure that it has gained none since.
		secret.SetResourceVersion(live.version)
		return api.apply(ctx, ownManager, configPath, secret, wanted, true)
	}), nil
}
