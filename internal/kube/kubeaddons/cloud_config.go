package kubeaddons

import (
	"cmp"
	"context"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
)

const (
	// ConfigEdited says that the Secret with cloud.conf has drifted.
	ConfigEdited = "the Secret kube-system/" + addons.ConfigSecret + " was edited in the cluster"
	// ConfigEditedFix says how to end that.
	ConfigEditedFix = "Copy what you want to keep of it to addons.cloudConfig, run `kubectl -n kube-system delete secret " + addons.ConfigSecret +
		"`, and run `kcl apply`, or `kcl create` again if that has not finished."
)

func configSecret() kubeapi.Ref { return kubeapi.Secrets.InSystem(addons.ConfigSecret) }

// LiveConfig is the Secret with cloud.conf, as the cluster has it.
type LiveConfig struct {
	Exists bool
	// written is the digest of what kcl last wrote, and actual of what it holds.
	written, actual string
	uid, version    string
}

// Edited reports whether somebody else has changed it.
func (c LiveConfig) Edited() bool { return c.Exists && c.actual != c.written }

// ReadCloudConfig reads the Secret. saved is the digest in the state, which serves
// for a Secret that was replaced whole, and so has lost its own.
func ReadCloudConfig(ctx context.Context, objects *kubeapi.Objects, saved string) (LiveConfig, error) {
	var live addons.Object
	found, err := objects.Get(ctx, configSecret(), &live.Object)
	return LiveConfig{
		Exists: found, written: cmp.Or(live.GetAnnotations()[kubeapi.KclManager.Annotation()], saved), actual: kubeapi.Digest(live.Object["data"]),
		uid: string(live.GetUID()), version: live.GetResourceVersion(),
	}, err
}

// cloudConfig keeps the Secret in step with the file, and gives what the add-ons are made from.
func (b Installer) cloudConfig(after *engine.Step) engine.Out[addons.Inputs] {
	step := b.Graph.Add(engine.Step{ID: "addon/cloud-config", Title: "cloud.conf", Phase: kube.PhaseAddons}).After(after)
	var (
		in         = addons.Inputs{Cluster: b.Cluster, APIHost: kubeadm.APIName, APIPort: kubeadm.APIPort}
		configured = engine.Once(func(ctx context.Context) (_ engine.Verdict, err error) {
			in.Config, err = b.Configure(ctx)
			return engine.Done(""), err
		})
		proxy = b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			if secret := in.Config.ProxySecret(); secret != nil {
				return api.Objects.Applied(ctx, kubeapi.KclManager, secret)
			}
			return engine.Done(""), nil
		})
		written = b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			live, err := ReadCloudConfig(ctx, api.Objects, b.Record.ConfigDigest())
			if err != nil {
				return engine.Verdict{}, err
			}
			// A Secret that is made anew has another, which restarts the pods that read the old one.
			in.Salt = live.uid
			return b.writeConfig(api.Objects, live, in.Config.Secret())
		})
	)
	return engine.Output(step, func(ctx context.Context) (addons.Inputs, engine.Verdict, error) {
		verdict, err := engine.Sequence(configured, proxy, written)(ctx)
		return in, verdict, err
	})
}

func (b Installer) writeConfig(objects *kubeapi.Objects, live LiveConfig, secret *addons.Object) (engine.Verdict, error) {
	wanted := kubeapi.Digest(secret.Object["data"])
	switch {
	case live.Edited() && live.written == wanted:
		return engine.Done("edited in the cluster, and kept"), nil
	case live.Exists && live.written == wanted:
		return engine.Done(""), b.Record.ConfigWritten(wanted)
	case live.Edited() && live.actual != wanted:
		return engine.Verdict{}, failure.New(failure.Refused, "%s, and what kcl would write there has changed too", ConfigEdited).WithFix("%s", ConfigEditedFix)
	}
	return engine.Change("write "+addons.Name(secret), func(ctx context.Context) error {
		// It holds no edit, and the version makes sure that it has gained none since.
		secret.SetResourceVersion(live.version)
		return objects.Apply(ctx, kubeapi.KclManager, configSecret(), secret, wanted, true)
	}), nil
}
