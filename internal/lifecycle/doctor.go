package lifecycle

import (
	"context"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
)

const createAgain = "Run the cluster's `kcl create` again"

// mend names the command that mends drift. Once an operation has run, the user's file may no longer be the cluster's.
func (f *fleet) mend() string {
	if f.store.Cluster().Roster != nil {
		return "Run `kcl repair`"
	}
	return createAgain
}

// examination builds the checks of a cluster. Its fields are filled by checks,
// and read only by those that wait for them.
type examination struct {
	*Cluster
	exam doctor.Exam

	project    *site
	loginErr   error
	networkMTU int
	planned    []engine.Planned
	novaSays   map[string]provision.ServerStatus
	vitals     []*doctor.Vitals
	engineSays map[string]nodeState
}

// hostChecks are the checks of one node that later ones refer to.
type hostChecks struct {
	server, ssh, disk, setup, variables, services *doctor.Check
}

// Doctor checks the cluster from the cloud up. It changes nothing.
func (c *Cluster) Doctor(ctx context.Context) (doctor.Report, error) {
	c.forgetCloud()
	e := &examination{Cluster: c, vitals: make([]*doctor.Vitals, len(c.machines))}
	e.exam.Fix = "Run `kcl doctor` again. If this stays, `kcl bundle` collects what is needed to look into it."
	// The login comes before any check's deadline, as it may ask for a password.
	e.project, e.loginErr = c.cloud(ctx)
	e.addChecks()
	report := e.exam.Run(ctx)
	report.Cluster = c.store.Cluster().Name

	// A diagnosis quotes journals, and gets pasted into tickets.
	scrubber, _ := c.scrubber() // An unreadable clouds.yaml is a finding already.
	for i := range report.Checks {
		r := &report.Checks[i]
		r.Detail, r.Evidence = scrubber.Text(r.Detail), scrubber.Lines(r.Evidence)
	}
	return report, ctx.Err()
}

// addChecks is the whole examination. The nodes are asked also while the cloud's
// API is down.
func (e *examination) addChecks() {
	add := e.exam.Add
	login := add("cloud", e.logsIn)
	add("credential", e.credentialWorks).Needs(login)
	network := add("network", e.networkIsWhole).Needs(login)
	rules := add("security-groups", e.rulesAreWhole).Needs(network)

	hosts := make([]hostChecks, len(e.machines))
	each := func(kind string, look func(context.Context, int) (string, error), wire func(int, *hostChecks, *doctor.Check)) (all []*doctor.Check) {
		for i, m := range e.machines {
			check := add(kind+"/"+m.Name, func(ctx context.Context) (string, error) { return look(ctx, i) })
			wire(i, &hosts[i], check)
			all = append(all, check)
		}
		return all
	}
	first := &hosts[0]
	each("server", e.serverRuns, func(_ int, h *hostChecks, c *doctor.Check) { h.server = c.Needs(login) })
	// With one way in, that node's SSH is the way.
	var way *doctor.Check
	if e.store.Cluster().Choices.Endpoint != "" {
		way = add("gateway", func(ctx context.Context) (string, error) { return "", e.openGateway(ctx) }).Follows(network, rules)
	}
	reached := each("ssh", e.sshAnswers, func(_ int, h *hostChecks, c *doctor.Check) {
		if h.ssh = c.Follows(h.server, rules); way == nil {
			way = c
		} else {
			c.Needs(way)
		}
	})
	add("clocks", func(context.Context) (string, error) { return doctor.Clocks(e.vitals) }).Needs(way).After(reached...)
	each("disk", e.disksHaveRoom, func(_ int, h *hostChecks, c *doctor.Check) { h.disk = c.Needs(h.ssh) })
	each("setup", e.setupIsDone, func(_ int, h *hostChecks, c *doctor.Check) { h.setup = c.Needs(h.ssh).Follows(h.disk) })

	store := add("etcd", e.etcdHasQuorum).Needs(way)
	controlPlane := len(e.controlPlane())
	for _, member := range hosts[:controlPlane] {
		store.Follows(member.disk, member.setup)
	}
	config := add("flannel-config", e.examineFlannelConfig).Needs(store)
	each("flannel-variables", e.variablesAreSet, func(_ int, h *hostChecks, c *doctor.Check) { h.variables = c.Needs(h.ssh) })
	running := each("services", e.servicesRun, func(_ int, h *hostChecks, c *doctor.Check) {
		h.services = c.Needs(h.ssh).Follows(h.disk, h.setup, h.variables, config, rules)
	})
	add("flannel-leases", e.nodesHaveLeases).Needs(store).Follows(running...)
	each("mtu", e.packetsFit, func(_ int, h *hostChecks, c *doctor.Check) { c.Needs(h.services) })

	api := add("api", e.apiAnswers).Follows(way, rules, store, first.services)
	ready := each("ready", e.nodeIsReady, func(_ int, h *hostChecks, c *doctor.Check) {
		c.Needs(h.ssh, api).Follows(h.services, h.disk, store, rules)
	})
	if e.store.Cluster().Choices.Addons.Any() {
		add("addons", e.addonsAreSound).Needs(api).Follows(ready...)
	}
	add("certificates", e.certificatesLast).Needs(way).Follows(reached[:controlPlane]...).After(api)
	earlier := e.exam.Checks()
	add("verified", e.wasVerified).Follows(earlier...)
}

func (e *examination) disksHaveRoom(_ context.Context, i int) (string, error) {
	return e.vitals[i].Disks()
}

func (e *examination) variablesAreSet(_ context.Context, i int) (string, error) {
	return e.vitals[i].FlannelVariables()
}

func (e *examination) packetsFit(_ context.Context, i int) (string, error) {
	return e.vitals[i].MTU(e.networkMTU, e.store.Cluster().Spec.Flannel.Backend == spec.BackendVXLAN)
}

func (e *examination) servicesRun(ctx context.Context, i int) (string, error) {
	return "", e.ssh[e.machines[i].Name].Active(ctx, append([]string{netcfg.Unit}, e.orchestrator().services()...)...)
}

func (e *examination) wasVerified(context.Context) (string, error) {
	if work := unfinishedWork(e.store.Cluster()); work != "" {
		return "", doctor.Found("%s", work).WithFix("Run its command again, or `kcl repair`.")
	}
	if !(proof{e.fleet}).Holds() {
		return "", doctor.Found("no create has run to its end with these servers").WithFix("%s, which goes on where it stopped.", e.mend())
	}
	return "", nil
}
