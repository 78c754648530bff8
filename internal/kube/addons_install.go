package kube

import (
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
)

func (b Builder) addonStep(addon addons.Addon, suffix, title string) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "addon/" + string(addon) + suffix, Title: title, Phase: PhaseAddons, Timeout: slowTimeout,
		Fix: "See `kubectl -n kube-system describe pods -l " + addons.Label + "=" + string(addon) + "`, then run the same command again.",
	})
}

func (b Builder) cloudAddon(addon addons.Addon, config engine.Out[addons.Inputs]) *engine.Step {
	step := b.addonStep(addon, "", addon.Title())
	inputs := engine.Input(step, config)
	step.Check = b.installed(&rollout{addon: addon}, func(context.Context) (addons.Inputs, error) { return inputs(), nil })
	return step
}

// clusterAddon installs an add-on that needs no cloud, while the workers still join. It returns the add-on's last step.
func (b Builder) clusterAddon(addon addons.Addon, schedulable, ready []*engine.Step) *engine.Step {
	pods := &rollout{addon: addon}
	step := b.addonStep(addon, "", addon.Title()).After(schedulable...)
	objects, err := addon.Objects(addons.Inputs{Cluster: b.Cluster})
	step.Check = engine.Sequence(
		engine.Once(b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) {
			if err != nil {
				return engine.Verdict{}, err
			}
			return engine.Done(""), api.hasNoRival(ctx, addon, objects)
		})),
		b.installed(pods, func(ctx context.Context) (addons.Inputs, error) { return b.clusterInputs(ctx, addon, objects) }),
	)
	if slices.ContainsFunc(objects, isAPIService) {
		step.Fix += " If the pods run, the API server cannot reach them over the pod network. " + netcfg.Advice(b.Cluster.Flannel)
	}
	i := slices.IndexFunc(objects, func(o *addons.Object) bool { return o.GetKind() == "DaemonSet" })
	if i < 0 {
		return step
	}
	everywhere := b.addonStep(addon, "-nodes", addon.Title()+" on every node").After(step).After(ready...)
	everywhere.Check = b.running(pods, objects[i])
	return everywhere
}

// clusterInputs keeps the serving certificate that the add-on's Secret has, and issues one if it has none that is valid.
func (b Builder) clusterInputs(ctx context.Context, addon addons.Addon, objects []*addons.Object) (addons.Inputs, error) {
	in := addons.Inputs{Cluster: b.Cluster, APIHost: APIName, APIPort: APIPort, CA: b.Addons.CA.Cert}
	i := slices.IndexFunc(objects, addons.IsServingSecret)
	if i < 0 {
		return in, nil
	}
	api, err := b.API()
	if err != nil {
		return in, err
	}
	var live corev1.Secret
	if _, err := api.get(ctx, systemCore+"secrets/"+objects[i].GetName(), &live); err != nil {
		return in, err
	}
	request := pki.Request{Name: addon.ServiceName(), Hosts: []string{addon.ServiceName()}, Lifetime: pki.CALifetime}
	if in.Serving = (pki.Pair{Cert: string(live.Data[corev1.TLSCertKey]), Key: string(live.Data[corev1.TLSPrivateKeyKey])}); !in.Serving.Satisfies(request) {
		in.Serving, err = b.Addons.CA.Issue(request)
	}
	return in, err
}

// hasNoRival refuses to take over a foreign object, or to run beside the user's own version of the add-on.
func (a *API) hasNoRival(ctx context.Context, addon addons.Addon, objects []*addons.Object) error {
	entry := addon.Entry()
	for _, o := range objects {
		existing, err := a.namesakesAndRivals(ctx, o)
		if err != nil {
			return err
		}
		for _, live := range existing {
			if live.GetLabels()[addons.Label] != string(addon) && (live.GetName() == o.GetName() || entry.IsReplacedBy(&live)) {
				return failure.New(failure.Refused, "the cluster has %s, which is not kcl's and would conflict with %s", addons.Name(&live), addon.Title()).
					WithFix("To keep your own, set %s to false and apply the file. Otherwise remove yours, and run the same command again.", entry.Field)
			}
		}
	}
	return nil
}

// namesakesAndRivals returns the live object of that name. For a PDB or a DaemonSet, it returns all of that kind in kube-system.
func (a *API) namesakesAndRivals(ctx context.Context, o *addons.Object) ([]addons.Object, error) {
	at, err := a.locate(ctx, o)
	if err != nil || at == "" {
		return nil, err
	}
	if o.GetKind() != "PodDisruptionBudget" && o.GetKind() != "DaemonSet" {
		var live addons.Object
		if found, err := a.get(ctx, at, &live.Object); err != nil || !found {
			return nil, err
		}
		return []addons.Object{live}, nil
	}
	var list struct{ Items []map[string]any }
	_, err = a.get(ctx, path.Dir(at), &list)
	found := make([]addons.Object, len(list.Items))
	for i, item := range list.Items {
		found[i].Object = item
		found[i].SetKind(o.GetKind())
	}
	return found, err
}

// installed checks that an add-on has its objects, and that they work.
func (b Builder) installed(pods *rollout, inputs func(context.Context) (addons.Inputs, error)) engine.Check {
	var (
		salt  string
		check engine.Check
	)
	return func(ctx context.Context) (engine.Verdict, error) {
		if check != nil && !pods.addon.CallsCloud() {
			return check(ctx)
		}
		in, err := inputs(ctx)
		if err != nil {
			return engine.Verdict{}, err
		}
		// The Secret with cloud.conf may be made anew between the plan and the run.
		if check == nil || in.Salt != salt {
			objects, err := pods.addon.Objects(in)
			if err != nil {
				return engine.Verdict{}, err
			}
			salt, check = in.Salt, b.appliedAndRunning(pods, objects)
		}
		return check(ctx)
	}
}

// appliedAndRunning registers an APIService only when its pods run: while one is unavailable, no namespace can be deleted.
func (b Builder) appliedAndRunning(pods *rollout, objects []*addons.Object) engine.Check {
	parts := []engine.Check{b.withAPI(pods.noteOld), b.applied(ownManager, slices.DeleteFunc(slices.Clone(objects), isAPIService)...)}
	for _, o := range objects {
		switch {
		case addons.IsWorkload(o):
			parts = append(parts, b.running(pods, o))
		case isAPIService(o):
			parts = append(parts, b.applied(ownManager, o), b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) {
				if awaited, err := api.awaitedAPIService(ctx, o); err != nil || awaited != "" {
					return engine.Wait("%s", awaited), err
				}
				return engine.Done(""), nil
			}))
		}
	}
	return engine.Sequence(append(parts, func(context.Context) (engine.Verdict, error) {
		return engine.Done(""), b.Addons.Record.Started(pods.addon)
	})...)
}

func (b Builder) running(pods *rollout, workload *addons.Object) engine.Check {
	return b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) { return pods.check(ctx, api, workload) })
}

func isAPIService(o *addons.Object) bool { return o.GetKind() == "APIService" }

// awaitedAPIService says what an APIService still needs, or "" if it is available.
func (a *API) awaitedAPIService(ctx context.Context, o *addons.Object) (string, error) {
	var live struct {
		Status struct{ Conditions []metav1.Condition }
	}
	if found, err := a.get(ctx, "/apis/"+o.GetAPIVersion()+"/apiservices/"+o.GetName(), &live); err != nil || !found {
		return addons.Name(o) + " to exist", err
	}
	switch available := meta.FindStatusCondition(live.Status.Conditions, "Available"); {
	case available == nil:
		return addons.Name(o) + " to be available", nil
	case available.Status != metav1.ConditionTrue:
		return addons.Name(o) + " to be available (" + available.Message + ")", nil
	}
	return "", nil
}
