package kubeaddons

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

// addStep adds a step of the add-ons phase. Once such a step has changed something, the cluster may have add-ons' objects.
func (b Installer) addStep(step engine.Step) *engine.Step {
	step.Phase, step.Milestone = kube.PhaseAddons, state.AddonApplied
	return b.Graph.Add(step)
}

func (b Installer) addonStep(addon addons.Addon, suffix, title string) *engine.Step {
	return b.addStep(engine.Step{
		ID: "addon/" + string(addon) + suffix, Title: title, Timeout: kube.ImagePullTimeout,
		Fix: "See `kubectl -n kube-system describe pods -l " + addon.Selector() + "`, then run the same command again.",
	})
}

// clusterAddon installs an add-on that does not call the cloud, while the workers are still joining. It returns the add-on's last step.
func (b Installer) clusterAddon(addon addons.Addon, schedulable, ready []*engine.Step) *engine.Step {
	pods := &rollout{addon: addon}
	step := b.addonStep(addon, "", addon.Title()).After(schedulable...)
	objects, err := addon.Objects(addons.Inputs{Cluster: b.Cluster})
	step.Check = engine.Sequence(
		engine.Once(b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			if err != nil {
				return engine.Verdict{}, err
			}
			return engine.Done(""), checkNoConflict(ctx, api.Objects, addon, objects)
		})),
		b.installed(pods, func(ctx context.Context) (addons.Inputs, error) { return b.clusterInputs(ctx, addon, objects) }),
	)
	if addon == addons.ClusterAutoscaler {
		step.Check = engine.Sequence(engine.Once(b.API.Check(kubeagent.SomeNodeLabelled(b.Machines[0].Server))), step.Check)
		return step
	}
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

// clusterInputs keeps the certificate that the add-on's Secret has, and issues one if it has none that is valid.
func (b Installer) clusterInputs(ctx context.Context, addon addons.Addon, objects []*addons.Object) (addons.Inputs, error) {
	in := addons.Inputs{Cluster: b.Cluster, APIHost: kubeadm.APIName, APIPort: kubeadm.APIPort, CA: b.CA.Cert}
	i := slices.IndexFunc(objects, addons.IsCertificateSecret)
	if i < 0 {
		return in, nil
	}
	api, err := b.API()
	if err != nil {
		return in, err
	}
	var live corev1.Secret
	if _, err := api.Objects.Get(ctx, kubeapi.Secret.InSystem(objects[i].GetName()), &live); err != nil {
		return in, err
	}
	in.Certificate = pki.Pair{Cert: string(live.Data[corev1.TLSCertKey]), Key: string(live.Data[corev1.TLSPrivateKeyKey])}
	if request := addon.CertificateRequest(); !in.Certificate.Satisfies(request) || !in.Certificate.SignedBy(b.CA) {
		in.Certificate, err = b.CA.Issue(request)
	}
	return in, err
}

// checkNoConflict refuses to take over a foreign object, or to run beside the user's own version of the add-on.
func checkNoConflict(ctx context.Context, cluster *kubeapi.Objects, addon addons.Addon, objects []*addons.Object) error {
	entry := addon.Entry()
	for _, o := range objects {
		existing, err := conflictCandidates(ctx, cluster, o)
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

// conflictCandidates returns the live object of the same name. For a PDB or a DaemonSet, it returns all of that kind in kube-system.
func conflictCandidates(ctx context.Context, cluster *kubeapi.Objects, o *addons.Object) ([]addons.Object, error) {
	ref, served, err := cluster.Locate(ctx, o)
	if err != nil || !served {
		return nil, err
	}
	if o.GetKind() == "PodDisruptionBudget" || o.GetKind() == "DaemonSet" {
		return cluster.ListSiblings(ctx, ref)
	}
	var live addons.Object
	if found, err := cluster.Get(ctx, ref, &live.Object); err != nil || !found {
		return nil, err
	}
	return []addons.Object{live}, nil
}

// installed checks that an add-on has its objects, and that they work.
func (b Installer) installed(pods *rollout, inputs func(context.Context) (addons.Inputs, error)) engine.Check {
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
		// The Secret with cloud.conf may be re-created between the plan and the run.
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
func (b Installer) appliedAndRunning(pods *rollout, objects []*addons.Object) engine.Check {
	parts := []engine.Check{b.API.Check(pods.recordOldPods)}
	if pods.addon == addons.CinderCSI {
		parts = append(parts, engine.Once(b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			if err := checkNoForeignClass(ctx, api, objects); err != nil {
				return engine.Verdict{}, err
			}
			return oldClassesDeleted(ctx, api, objects)
		})))
	}
	parts = append(parts, applied(b.API, kubeapi.KclManager, slices.DeleteFunc(slices.Clone(objects), isAPIService)...))
	servesAPI := slices.ContainsFunc(objects, isAPIService)
	for _, o := range objects {
		switch {
		case addons.IsWorkload(o) && servesAPI:
			parts = append(parts, b.unlessLeftOut(pods.addon, b.running(pods, o)))
		case addons.IsWorkload(o):
			parts = append(parts, b.running(pods, o))
		case isAPIService(o):
			parts = append(parts, applied(b.API, kubeapi.KclManager, o), b.unlessLeftOut(pods.addon, b.apiServiceAvailable(o)))
		}
	}
	return engine.Sequence(append(parts, func(context.Context) (engine.Verdict, error) {
		return engine.Done(""), b.Record.Started(pods.addon)
	})...)
}

func (b Installer) running(pods *rollout, workload *addons.Object) engine.Check {
	return b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		return pods.check(ctx, api, workload)
	})
}

func (b Installer) apiServiceAvailable(o *addons.Object) engine.Check {
	return b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		if awaited, err := apiServiceWaitReason(ctx, api.Objects, o); err != nil || awaited != "" {
			return engine.Wait("%s", awaited), err
		}
		return engine.Done(""), nil
	})
}

// unlessLeftOut ends a wait for an add-on whose pod is on a node that the run leaves out, as a restore does with a broken worker.
// That node can be repaired only when the run has finished.
func (b Installer) unlessLeftOut(addon addons.Addon, works engine.Check) engine.Check {
	return b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		verdict, err := works(ctx)
		if err != nil || verdict.IsDone() {
			return verdict, err
		}
		pods, err := api.SystemPods(ctx, addon.Selector())
		if err != nil {
			return verdict, err
		}
		leftOut, err := withoutOrphans(ctx, api, slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
			return pod.Spec.NodeName == "" || slices.ContainsFunc(b.Machines, func(m kube.Machine) bool { return m.Server == pod.Spec.NodeName })
		}))
		if err != nil || len(leftOut) == 0 {
			return verdict, err
		}
		return engine.Done("its pod is on " + leftOut[0].Spec.NodeName + ", which was left out"), nil
	})
}

func isAPIService(o *addons.Object) bool { return o.GetKind() == "APIService" }

// apiServiceWaitReason says what an APIService still needs, or "" if it is available.
func apiServiceWaitReason(ctx context.Context, objects *kubeapi.Objects, o *addons.Object) (string, error) {
	var live struct {
		Status struct{ Conditions []metav1.Condition }
	}
	if found, err := objects.Get(ctx, kubeapi.APIService.Ref("", o.GetName()), &live); err != nil || !found {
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

// applied is a check that the objects, in order, have been applied as they are now.
func applied(connect kubeapi.Connector, m kubeapi.FieldManager, objects ...*addons.Object) engine.Check {
	parts := make([]engine.Check, len(objects))
	for i, o := range objects {
		parts[i] = engine.Once(connect.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return api.Objects.Applied(ctx, m, o)
		}))
	}
	return engine.Sequence(parts...)
}
