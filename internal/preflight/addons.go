package preflight

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/cloudconf"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	// manyDockerHubPulls is half of the 100 pulls that Docker Hub allows an anonymous address in six hours.
	manyDockerHubPulls = 50

	offInFile   = "the cluster file or the site's defaults say so"
	offAtCreate = "the cluster was created without it"
)

// addonChooser decides which add-ons a Kubernetes cluster has, and which it loses.
type addonChooser struct {
	// checker has found the identity and read the user's manifests already.
	*checker
	record state.Cluster
	// chosen has the cloud's answers, and receives the decisions.
	chosen *choose.Chosen
	// frozen is set once a kubelet may have registered. Defaults no longer turn a cloud add-on on from then on.
	frozen bool
	// noLogin says why pods cannot log in to the cloud, and loginFix what to do about that.
	noLogin, loginFix string
	summary           []string
}

// choose decides on every add-on, and returns a summary for the plan.
func (a *addonChooser) choose(ctx context.Context) (summary string, err error) {
	on, project := &a.chosen.Addons, a.Project
	a.frozen = a.record.Reached(state.KubeadmStarted, state.WorkerJoined)
	a.followFile(ctx)
	keystone := a.checkPodLogin()
	on.CloudController, on.Ingress = a.cloudController(), a.ingress(ctx)
	if on.CinderCSI, err = a.cinderCSI(ctx); err != nil {
		return "", err
	}
	if err := a.checkStorageClasses(ctx); err != nil {
		return "", err
	}
	before, newClasses := a.record.Choices.Addons, !slices.Equal(a.File.Addons.StorageClasses, a.record.Spec.Addons.StorageClasses)
	on.VolumeTestDue = on.CinderCSI && (before.VolumeTestDue || !before.CinderCSI || newClasses || !a.record.IsCreated())
	for _, addon := range addons.Enabled(*on) {
		if addon.CallsCloud() {
			*addon.Removal(on) = ""
		}
	}
	// The objects of a former manifest may hold data, and kcl keeps no list of them.
	for i, m := range a.record.Spec.Addons.Manifests {
		if a.record.Reached(state.AddonApplied) && !slices.Contains(a.File.Addons.Manifests, m) {
			a.warn("addons.manifests", "objects that only the former "+cmp.Or(m.From, spec.ManifestField(i))+" had stay in the cluster", "Delete those that you no longer want with kubectl.")
		}
	}
	switch {
	case on.Any():
		if keys := project.Cloud.Entry.EndpointOverrides(); len(keys) > 0 {
			a.op.Plan.Warn("clouds.yaml sets " + strings.Join(keys, ", ") + ". The add-ons have no such setting, and use the catalog's addresses.")
		}
		var ca string
		ca, err = project.Credentials.PodCA(a.Identity)
		// Another member may trust the CA in some other way, and have no cacert.
		on.Keystone, on.CA = keystone, cmp.Or(ca, on.CA, a.record.CloudCA)
	case !a.File.HasAgent() && !reflect.DeepEqual(a.File.Addons.CloudConfig, a.File.Defaults.Addons.CloudConfig):
		// The site's defaults get no warning, since they serve clusters of every kind.
		a.warn("addons.cloudConfig", "no add-on that reads cloud.conf is on, so none is written", "Turn on such an add-on, or remove this key.")
	}
	return strings.Join(a.summary, "; "), err
}

func (a *addonChooser) warn(field, cause, fix string) {
	a.op.Plan.Warn(a.File.Problem(field, cause, fix).String())
}

// decide adds an add-on to the summary. It reports whether the add-on is on, which it is unless whyOff gives a reason.
func (a *addonChooser) decide(addon addons.Addon, whyOff string) bool {
	text := addon.Title()
	if whyOff != "" {
		text += " off, as " + whyOff
	}
	a.summary = append(a.summary, text)
	return whyOff == ""
}

// decideOnCloud is decide for an add-on that calls the cloud. It refuses one that is required and cannot work.
func (a *addonChooser) decideOnCloud(addon addons.Addon, required bool, obstacle string) bool {
	if obstacle = cmp.Or(a.noLogin, obstacle); required && obstacle != "" {
		a.found.refuse(addon.Entry().Field, "this add-on cannot work: "+obstacle, cmp.Or(a.loginFix, "Turn the add-on off."))
	}
	return a.decide(addon, obstacle)
}

// followFile decides on the add-ons that do not call the cloud.
func (a *addonChooser) followFile(ctx context.Context) {
	on := &a.chosen.Addons
	on.Enabled, on.Leaving = nil, nil
	for _, e := range addons.Registry() {
		switch {
		case e.CallsCloud:
		case e.Wanted(a.File.Cluster) && a.decide(e.Addon, a.obstacleInFile(e)):
			on.Enabled = append(on.Enabled, string(e.Addon))
		default:
			a.turnOff(ctx, e, false)
		}
	}
	if nodes := len(a.File.Nodes()); slices.Contains(on.Enabled, string(addons.NetworkPolicy)) && a.File.Mirrors.Registry == "" && nodes >= manyDockerHubPulls {
		a.warn("addons.networkPolicy", fmt.Sprintf("each of the %d nodes pulls kube-router from Docker Hub, which limits the anonymous pulls of one address", nodes),
			"Set mirrors.registry to a pull-through cache.")
	}
}

// obstacleInFile says why the rest of the cluster file keeps an add-on off, or returns "".
func (a *addonChooser) obstacleInFile(e addons.Entry) string {
	manifests, saved := a.Manifests, a.record.Spec
	replaced := slices.ContainsFunc(manifests, func(m kubeaddons.Manifest) bool { return slices.ContainsFunc(m.Objects, e.IsReplacedBy) })
	// A manifest that cannot be read on this machine may be what has kept the add-on off.
	if len(manifests) < len(a.File.Addons.Manifests) && a.record.IsCreated() && !slices.Contains(a.record.Choices.Addons.Enabled, string(e.Addon)) {
		replaced = replaced || e.Wanted(saved) && e.Obstacle(saved) == ""
	}
	if replaced {
		return "addons.manifests has its own"
	}
	return e.Obstacle(a.File.Cluster)
}

// checkPodLogin returns how pods reach Keystone, and sets noLogin if they cannot log in there.
func (a *addonChooser) checkPodLogin() state.Keystone {
	var keystoneErr error
	before, credentials := a.record.Choices.Addons, a.Project.Credentials
	keystone := before.Keystone
	if !a.record.IsCreated() || keystone.AuthURL == "" {
		keystone, keystoneErr = credentials.PodKeystone(a.Identity)
	}
	_, loginErr := credentials.PodLogin(a.Identity, a.record.Credential, keystone)
	host := cloud.Host(cmp.Or(a.File.Addons.CloudConfig[cloudconf.Global].Get("auth-url"), keystone.AuthURL))
	address, _ := netip.ParseAddr(host)
	const setAuthURL = "Set auth-url under addons.cloudConfig.Global to an address that the nodes reach."
	switch {
	case loginErr != nil:
		a.noLogin, a.loginFix = loginErr.Error(), "Give the cluster an application credential, or another user's password, with `identity`; or turn the add-on off."
	case keystoneErr != nil:
		a.noLogin, a.loginFix = keystoneErr.Error(), "Use an entry that needs no client certificate, or turn the add-on off."
	case !address.IsLoopback() && host != "localhost":
	case a.frozen && before.Any():
		a.op.Plan.Warn("The add-ons cannot reach Keystone at " + host + ". " + setAuthURL)
	default:
		a.noLogin, a.loginFix = "pods cannot reach Keystone at "+host, setAuthURL
	}
	return keystone
}

func (a *addonChooser) cloudController() bool {
	const addon = addons.CloudController
	setting, wasOn := a.File.Addons.CloudController, a.record.Choices.Addons.CloudController
	if a.frozen && setting != nil && *setting != wasOn {
		a.found.refuse(addon.Entry().Field, "the nodes have registered with the other value, which cannot be changed", "Restore the previous value, or delete the cluster and create it again.")
	}
	switch {
	case setting != nil && !*setting:
		return a.decide(addon, offInFile)
	case a.frozen && !wasOn:
		return a.decideOnCloud(addon, false, offAtCreate)
	}
	return a.decideOnCloud(addon, setting != nil || a.frozen, "")
}

func (a *addonChooser) ingress(ctx context.Context) bool {
	const addon = addons.Ingress
	switch {
	case a.File.Addons.Ingress != spec.IngressOctavia:
		a.turnOff(ctx, addon.Entry(), a.record.Choices.Addons.IngressRan)
		return false
	case a.chosen.BalancerProvider == "":
		return a.decideOnCloud(addon, true, cmp.Or(a.chosen.NoBalancer, "the project cannot create load balancers"))
	case addons.Provider(a.chosen.Choices, a.File.Addons.CloudConfig) == spec.ProviderOVN:
		return a.decideOnCloud(addon, true, "Octavia's provider is ovn, which cannot route HTTP (loadBalancer.provider chooses another)")
	}
	return a.decideOnCloud(addon, true, "")
}

func (a *addonChooser) cinderCSI(ctx context.Context) (bool, error) {
	const addon = addons.CinderCSI
	setting, before, on := a.File.Addons.CinderCSI, a.record.Choices.Addons, &a.chosen.Addons
	explicit := setting != nil
	on.CinderCSIUndecided = false
	switch {
	case explicit && !*setting:
		a.turnOff(ctx, addon.Entry(), before.CinderCSIRan)
		return a.decide(addon, offInFile), nil
	case a.frozen && before.CinderCSI:
		enabled := a.decideOnCloud(addon, true, "")
		// A zone that holds all volumes stays, so that a pod can use an old volume and a new one together.
		if before.VolumeZone == "" && !slices.Equal(zonesOfPools(a.record.Spec), zonesOfPools(a.File.Cluster)) {
			// An outage of Cinder must not block the change.
			if zones, obstacle, err := choose.VolumeService(ctx, a.Project.Cloud, a.File.Cluster, *a.chosen); err == nil && (obstacle == "" || len(zones.Lacking) > 0) {
				a.takeVolumeZones(zones)
			}
		}
		return enabled, nil
	case !explicit && before.CinderCSIRemoval != "":
		return a.decide(addon, "it was turned off"), nil
	case !explicit && a.frozen && !before.CinderCSIUndecided:
		return a.decideOnCloud(addon, false, offAtCreate), nil
	case a.noLogin != "":
		return a.decideOnCloud(addon, explicit, ""), nil
	case !explicit && podsRunOnBareMetal(a.File.Cluster):
		return a.decide(addon, "pods run on bare metal, to which Nova attaches no volume"), nil
	}
	zones, obstacle, err := choose.VolumeService(ctx, a.Project.Cloud, a.File.Cluster, *a.chosen)
	switch {
	case err != nil && (explicit || ctx.Err() != nil):
		return false, failure.New(failure.Failed, "could not tell whether Cinder CSI can work: %w", err).
			WithFix("Try again when Cinder answers, or set addons.cinderCSI to false; it can be turned on later.")
	case err != nil:
		a.warn(addon.Entry().Field, "Cinder CSI is skipped for now, because kcl could not "+err.Error(), "Run the same command again when Cinder answers, which installs it; or set this to false.")
		on.CinderCSIUndecided = true
		return a.decide(addon, "Cinder does not answer"), nil //nolint:nilerr // The warning reports it.
	}
	if obstacle == "" {
		obstacle = a.fullVolumeQuota(ctx)
	}
	enabled := a.decideOnCloud(addon, explicit, obstacle)
	if enabled {
		a.takeVolumeZones(zones)
	}
	return enabled, nil
}

// fullVolumeQuota says which quota has no room for a volume of 1 GB beside the boot volumes, or returns "".
func (a *addonChooser) fullVolumeQuota(ctx context.Context) string {
	for _, quota := range a.Project.Inventory.VolumeQuotas(ctx) {
		quota.Needed = 1
		if i := slices.IndexFunc(a.Quotas, func(q resource.Quota) bool { return q.Name == quota.Name }); i >= 0 {
			quota.Needed += a.Quotas[i].Needed
		}
		if quota.Short() {
			return "the project's quota of " + quota.Name + " is full"
		}
	}
	return ""
}

// zonesOfPools lists the zones that nodes may be in. An empty name stands for any zone.
func zonesOfPools(c *spec.Cluster) (zones []string) {
	for _, pool := range c.Pools() {
		switch {
		case pool.MaxSize() == 0:
		case len(pool.Zones) == 0:
			zones = append(zones, "")
		default:
			zones = append(zones, pool.Zones...)
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

func (a *addonChooser) takeVolumeZones(zones choose.VolumeZones) {
	on := &a.chosen.Addons
	on.VolumeNodeZones = zones.Usable
	if on.VolumeZone = zones.Pinned; zones.Pinned != "" {
		a.summary[len(a.summary)-1] += ", with all volumes in Cinder's zone " + zones.Pinned
	}
	if len(zones.Lacking) > 0 {
		a.warn(addons.CinderCSI.Entry().Field, "Cinder has no zone "+strings.Join(zones.Lacking, " or ")+", so pods on a node there get no volume", "Set `zones` to keep the nodes out of that zone.")
	}
}

// checkStorageClasses asks Cinder only about a list that the cluster does not have yet, so that an outage of Cinder blocks no other change.
func (a *addonChooser) checkStorageClasses(ctx context.Context) error {
	classes := a.File.Addons.StorageClasses
	switch {
	case len(classes) == 0, a.record.Choices.Addons.CinderCSIRan && slices.Equal(classes, a.record.Spec.Addons.StorageClasses):
		return nil
	case !a.chosen.Addons.CinderCSI:
		if !slices.Equal(classes, a.File.Defaults.Addons.StorageClasses) {
			a.warn("addons.storageClasses", "Cinder CSI is off, so no StorageClass is created", "Turn Cinder CSI on, or remove this key.")
		}
		return nil
	}
	problems, err := choose.CheckStorageClasses(ctx, a.Project.Cloud, a.File, *a.chosen)
	a.found.refuseAll(problems)
	return err
}

// podsRunOnBareMetal reports whether no virtual machine would run the user's pods.
func podsRunOnBareMetal(c *spec.Cluster) bool {
	return !slices.ContainsFunc(choose.WorkloadPools(c), func(p spec.Pool) bool { return !p.BareMetal() })
}

// turnOff plans the removal of an add-on that is off and may have objects. create removes one that calls the cloud only
// from an unfinished cluster, and lets the file drop one that never ran, so that an add-on that cannot start does not block it.
func (a *addonChooser) turnOff(ctx context.Context, e addons.Entry, ran bool) {
	before, on := a.record.Choices.Addons, &a.chosen.Addons
	resumed := slices.Contains(addons.Removing(before), e.Addon)
	applied := slices.Contains(addons.Enabled(before), e.Addon) && a.record.Reached(state.AddonApplied)
	change := plan.Change{Sign: plan.Removes, Subject: e.Title, Text: cmp.Or(e.Loss, "its objects are deleted from the cluster"), Destructive: e.Loss != ""}
	switch {
	case !resumed && !ran && !applied, e.CallsCloud && *e.Addon.Removal(on) == state.Removed:
		return
	case !e.CallsCloud:
		on.Leaving = append(on.Leaving, string(e.Addon))
		// Consent is needed only once, and not while an unfinished create has nothing to protect.
		change.Requested = change.Destructive && (resumed || !a.record.IsCreated())
	// An add-on that runs may still be what keeps a create from passing verification.
	case resumed || a.Changing || ran && !a.record.IsCreated():
		*e.Addon.Removal(on) = state.Removing
		a.refuseIfInUse(ctx, e)
	case ran:
		a.found.refuse(e.Field, "this add-on is installed, and create does not remove one", "Run `kcl apply` with this file, which can remove it.")
		return
	default:
		a.warn(e.Field, "what an earlier run applied of this add-on stays in the cluster",
			"Remove it with `kubectl -n kube-system delete deployment,daemonset,storageclass,csidriver,clusterrolebinding -l "+e.Addon.Selector()+"`.")
		return
	}
	if !a.KeepsAddons {
		a.op.Plan.AddChanges(change)
	}
}

// refuseIfInUse asks the cluster before a changed file is saved. If the API does not answer, the removal step asks again.
func (a *addonChooser) refuseIfInUse(ctx context.Context, e addons.Entry) {
	if !a.Changing {
		return
	}
	clients := a.op.Env.Clients(a.op.Store)
	defer clients.Close()
	ctx, cancel := context.WithTimeout(ctx, observe.APITimeout)
	defer cancel()
	if api, err := clients.Kubernetes.EndpointAPI(); err == nil {
		if err := kubeaddons.CheckUnused(ctx, api, e.Addon); failure.Is(err, failure.Refused) {
			a.found.refuse(e.Field, err.Error(), failure.Describe(err).Fix)
		}
	}
}
