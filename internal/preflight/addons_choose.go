package preflight

import (
	"cmp"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/cloudconf"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func isOn(wish *bool) bool { return wish != nil && *wish }

func isOff(wish *bool) bool { return wish != nil && !*wish }

// addonChooser settles which add-ons a cluster has.
type addonChooser struct {
	*Result
	op     *operation.Operation
	record state.Cluster
	chosen *choose.Chosen
	// begun is set once a kubelet may have registered. Defaults are frozen from then on.
	begun bool
	// noLogin says why no pod can log in to the cloud, and loginFix what to do about that.
	noLogin, loginFix string
	// told says, for the plan, how each add-on stands.
	told []string
}

// chooseAddons needs the identity. It leaves its choices in chosen.
func (c *Result) chooseAddons(ctx context.Context, op *operation.Operation, chosen *choose.Chosen) error {
	if c.File.Engine != spec.EngineKubernetes {
		return nil
	}
	record := op.Store.Cluster()
	a := &addonChooser{Result: c, op: op, record: record, chosen: chosen, begun: record.Reached(state.KubeadmStarted, state.WorkerJoined)}
	a.followFile()
	keystone := a.tryLogin()
	on := &chosen.Addons
	on.Offered = on.Offered || !a.begun
	on.CloudController, on.Ingress = a.controller(), a.ingress(ctx)
	if err := a.cinderCSI(ctx); err != nil {
		return err
	}
	if on.CinderCSI {
		on.CinderCSIRemoval = ""
	}
	if on.Ingress {
		on.IngressRemoval = ""
	}
	a.warnOfFormerManifests()
	c.addonsTold = strings.Join(a.told, "; ")
	if !on.Any() {
		a.warnOfUnreadConfig()
		return nil
	}
	if keys := c.Site.Cloud.Entry.EndpointOverrides(); len(keys) > 0 {
		op.Plan.Warn("clouds.yaml sets " + strings.Join(keys, ", ") + ". The add-ons have no such setting, and use the catalog's addresses.")
	}
	on.Keystone = keystone
	ca, err := c.Site.Credentials.PodCA(c.Identity)
	// Another member may trust the authority in some other way.
	on.CA = cmp.Or(ca, on.CA, record.CloudCA)
	return err
}

// tryLogin returns the pods' way to Keystone, and notes why they could not log in there.
func (a *addonChooser) tryLogin() state.Keystone {
	var wayErr error
	before := a.record.Choices.Addons
	keystone := before.Keystone
	if !a.record.IsCreated() || keystone.AuthURL == "" {
		keystone, wayErr = a.Site.Credentials.PodKeystone(a.Identity)
	}
	_, loginErr := a.Site.Credentials.PodLogin(a.Identity, a.record.Credential, keystone)
	host := cloud.Host(cmp.Or(a.File.Addons.CloudConfig[cloudconf.Global].Get("auth-url"), keystone.AuthURL))
	address, _ := netip.ParseAddr(host)
	const reachable = "Set auth-url under addons.cloudConfig.Global to an address that the nodes reach."
	switch {
	case loginErr != nil:
		a.noLogin, a.loginFix = loginErr.Error(), "Give the cluster an application credential, or another user's password, with `identity`; or turn the add-on off."
	case wayErr != nil:
		a.noLogin, a.loginFix = wayErr.Error(), "Use an entry that needs none, or turn the add-on off."
	case !address.IsLoopback() && host != "localhost":
	case a.begun && before.Any():
		a.op.Plan.Warn("The add-ons cannot reach Keystone at " + host + ". " + reachable)
	default:
		a.noLogin, a.loginFix = "pods cannot reach Keystone at "+host, reachable
	}
	return keystone
}

// settle turns an add-on on unless the file or the cloud speaks against it.
// One that is needed, by the file or by the cluster as it is, must be possible.
func (a *addonChooser) settle(addon addons.Addon, needed bool, whyNot string) bool {
	fix := "Turn it off."
	if a.noLogin != "" {
		whyNot, fix = a.noLogin, a.loginFix
	}
	if whyNot == "" {
		a.told = append(a.told, addon.Title())
		return true
	}
	if needed {
		a.refuse(a.File.Problem(addon.Entry().Field, "this add-on cannot work: "+whyNot, fix))
	}
	return a.off(addon, whyNot)
}

func (a *addonChooser) off(addon addons.Addon, why string) bool {
	a.told = append(a.told, addon.Title()+" off, as "+why)
	return false
}

func (a *addonChooser) warn(field, cause, fix string) {
	a.op.Plan.Warn(a.File.Problem(field, cause, fix).String())
}

const (
	byTheFile = "the cluster file or the site's defaults say so"
	byBirth   = "the cluster was made without it"
)

func (a *addonChooser) controller() bool {
	wish, before := a.File.Addons.CloudController, a.record.Choices.Addons
	switch {
	case a.begun && !before.Offered && isOn(wish):
		a.warn(addons.CloudController.Entry().Field, "the cluster was made by a release that had no cloud controller, so it stays off", "Remove the line to silence this.")
	case a.begun && wish != nil && *wish != before.CloudController:
		a.refuse(a.File.Problem(addons.CloudController.Entry().Field, "the nodes have registered with the other value, which cannot be changed",
			"Put the value back, or delete the cluster and create it again."))
	}
	switch {
	case isOff(wish):
		return a.off(addons.CloudController, byTheFile)
	case a.begun && !before.CloudController:
		return a.off(addons.CloudController, cmp.Or(a.noLogin, byBirth))
	}
	return a.settle(addons.CloudController, isOn(wish) || a.begun, "")
}

func (a *addonChooser) ingress(ctx context.Context) bool {
	before := a.record.Choices.Addons
	if a.File.Addons.Ingress != spec.IngressOctavia {
		a.turnOff(ctx, addons.Ingress, before.Ingress, before.IngressRan)
		return false
	}
	whyNot := ""
	switch {
	case a.chosen.BalancerProvider == "":
		whyNot = cmp.Or(a.chosen.NoBalancer, "the project can have no load balancer")
	case addons.Provider(a.chosen.Choices, a.File.Addons.CloudConfig) == spec.ProviderOVN:
		whyNot = "Octavia's provider is ovn, which cannot route HTTP (loadBalancer.provider chooses another)"
	}
	return a.settle(addons.Ingress, true, whyNot)
}

func (a *addonChooser) cinderCSI(ctx context.Context) error {
	wish, before, on := a.File.Addons.CinderCSI, a.record.Choices.Addons, &a.chosen.Addons
	on.CinderCSIOpen = false
	switch {
	case isOff(wish):
		a.turnOff(ctx, addons.CinderCSI, before.CinderCSI, before.CinderCSIRan)
		on.CinderCSI = a.off(addons.CinderCSI, byTheFile)
	case a.begun && before.CinderCSI:
		// Its zone stays too: a StorageClass cannot be changed.
		on.CinderCSI = a.settle(addons.CinderCSI, true, "")
	case wish == nil && before.CinderCSIRemoval != "":
		on.CinderCSI = a.off(addons.CinderCSI, "it was turned off")
	case a.begun && wish == nil && !before.CinderCSIOpen:
		on.CinderCSI = a.off(addons.CinderCSI, cmp.Or(a.noLogin, byBirth))
	case !on.Offered && isOn(a.record.Spec.Addons.CinderCSI):
		a.warn(addons.CinderCSI.Entry().Field, "the cluster was made by a release that ignored this, so it stays off", "To install it, run `kcl apply` once with false, and then with true.")
		on.CinderCSI = a.off(addons.CinderCSI, byBirth)
	case a.noLogin != "":
		on.CinderCSI = a.settle(addons.CinderCSI, isOn(wish), "")
	case wish == nil && podsRunOnBareMetal(a.File.Cluster):
		on.CinderCSI = a.off(addons.CinderCSI, "pods run on bare metal, to which Nova attaches no volume")
	default:
		return a.askCinder(ctx, isOn(wish))
	}
	return nil
}

func (a *addonChooser) askCinder(ctx context.Context, needed bool) error {
	on := &a.chosen.Addons
	zone, whyNot, err := choose.VolumeService(ctx, a.Site.Cloud, a.File.Cluster, *a.chosen)
	switch {
	case err == nil:
		if on.CinderCSI, on.VolumeZone = a.settle(addons.CinderCSI, needed, whyNot), zone; zone != "" {
			a.told[len(a.told)-1] += ", with all volumes in Cinder's zone " + zone
		}
	case needed || ctx.Err() != nil:
		return failure.New(failure.Failed, "could not tell whether Cinder CSI can work: %w", err).
			WithFix("Try again when Cinder answers, or set addons.cinderCSI to false; it can be turned on later.")
	default:
		a.warn(addons.CinderCSI.Entry().Field, "Cinder CSI is left out for now, as kcl could not "+err.Error(), "Run the same command again when Cinder answers, which installs it; or set this to false.")
		on.CinderCSI, on.CinderCSIOpen = a.off(addons.CinderCSI, "Cinder does not answer"), true
	}
	return nil
}

// warnOfUnreadConfig is silent about the site's defaults, which serve clusters of every kind.
func (a *addonChooser) warnOfUnreadConfig() {
	if !reflect.DeepEqual(a.File.Addons.CloudConfig, a.File.Defaults.Addons.CloudConfig) {
		a.warn("addons.cloudConfig", "no add-on that reads cloud.conf is on, so none is written", "Turn one on, or remove this.")
	}
}

// podsRunOnBareMetal is true if no virtual machine would run the user's pods.
func podsRunOnBareMetal(c *spec.Cluster) bool {
	pools := slices.DeleteFunc(c.Pools(), func(p spec.Pool) bool { return p.Count == 0 })
	if len(pools) > 1 {
		pools = pools[1:]
	}
	return !slices.ContainsFunc(pools, func(p spec.Pool) bool { return !p.BareMetal() })
}
