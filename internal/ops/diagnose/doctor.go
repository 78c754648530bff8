package diagnose

import (
	"context"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
)

// examination builds the checks of a cluster. Its fields are filled by checks,
// and read only by those that wait for them.
type examination struct {
	*existing.Cluster
	exam doctor.Suite

	observed   observe.Observation
	conditions health.Conditions
	// sharedChecks holds the check of each health condition, by name.
	sharedChecks map[string]*doctor.Check

	project    *session.Project
	networkMTU int
	planned    []engine.Planned
	vitals     []*doctor.Host
}

// hostChecks are the checks of one node that later ones refer to.
type hostChecks struct {
	server, ssh, disk, setup, variables, services *doctor.Check
}

// Doctor checks the cluster from the cloud up. It changes nothing.
func Doctor(ctx context.Context, c *existing.Cluster) (doctor.Report, error) {
	c.InvalidateCloud()
	observed, err := observe.Cluster(ctx, c, observe.Timeout)
	if err != nil {
		return doctor.Report{}, err
	}
	e := &examination{
		Cluster: c, observed: observed, conditions: health.Evaluate(observed.Observation), sharedChecks: map[string]*doctor.Check{},
		project: observed.Site, vitals: make([]*doctor.Host, len(c.Clients.Nodes)),
	}
	e.exam.Fix = "Run `kcl doctor` again. If this stays, `kcl bundle` collects what is needed to look into it."
	if login := e.shared(health.Cloud); !observed.Gone {
		e.addChecks(login)
	}
	report := e.exam.Run(ctx)
	record := c.Store.Cluster()
	report.Cluster, report.Advice = record.Name, append(endOfLifeAdvice(record.Spec, c.Env.Time()), featureAdvice(record)...)

	// A diagnosis quotes journals, and gets pasted into tickets.
	scrubber, _ := c.Scrubber() // An unreadable clouds.yaml is a finding already.
	for i := range report.Checks {
		r := &report.Checks[i]
		r.Detail, r.Evidence = scrubber.Text(r.Detail), scrubber.Lines(r.Evidence)
		if observed.Running != nil && r.Outcome == doctor.Finding && r.Check != health.Cloud {
			r.Fix = observed.Running.Advice()
		}
	}
	return report, ctx.Err()
}

// addChecks is the whole examination: every health condition, and the checks that only the doctor makes.
// The nodes are asked also while the cloud's API is down.
func (e *examination) addChecks(login *doctor.Check) {
	add := e.exam.Add
	e.shared(health.Operation)
	add("credential", e.credentialWorks).Needs(login)
	network := add("network", e.networkIsWhole).Needs(login)
	rules := add("security-groups", e.rulesAreWhole).Needs(network)
	add("foreign-rules", e.accessIsEnforced).Needs(login).After(network)

	hosts := make([]hostChecks, len(e.Clients.Nodes))
	each := func(kind string, look func(context.Context, int) (string, error), wire func(int, *hostChecks, *doctor.Check)) (all []*doctor.Check) {
		for i, m := range e.Clients.Nodes {
			check := add(kind+"/"+m.Name, func(ctx context.Context) (string, error) { return look(ctx, i) })
			wire(i, &hosts[i], check)
			all = append(all, check)
		}
		return all
	}
	first := &hosts[0]
	for i, m := range e.Clients.Nodes {
		hosts[i].server = e.shared(health.OnNode(health.Server, m.Name)).Needs(login)
	}
	// With one way in, that node's SSH is the way.
	var way *doctor.Check
	if e.Store.Cluster().Choices.Endpoint != "" {
		way = add("gateway", func(ctx context.Context) (string, error) { return "", e.Clients.OpenGateway(ctx) }).Follows(network, rules)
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

	store := e.sharedWith(health.Etcd, e.examineEtcd).Needs(way)
	controlPlane := len(e.Clients.ControlPlane())
	for _, member := range hosts[:controlPlane] {
		store.Follows(member.disk, member.setup)
	}
	space := e.shared(health.EtcdSpace).Needs(way)
	config := add("flannel-config", func(ctx context.Context) (string, error) { return examineFlannelConfig(ctx, e.Cluster) }).Needs(way, store)
	each("flannel-variables", e.variablesAreSet, func(_ int, h *hostChecks, c *doctor.Check) { h.variables = c.Needs(h.ssh) })
	running := each("services", e.servicesRun, func(_ int, h *hostChecks, c *doctor.Check) {
		h.services = c.Needs(h.ssh).Follows(h.disk, h.setup, h.variables, config, rules, space)
	})
	e.shared(health.FlannelLeases).Needs(way, store).Follows(config).Follows(running...)
	e.shared(health.FlannelEtcd).Needs(way).Follows(network, rules, store).Follows(reached...)
	each("mtu", e.packetsFit, func(_ int, h *hostChecks, c *doctor.Check) { c.Needs(h.services) })

	for i, m := range e.Clients.ControlPlane() {
		for _, component := range health.Components() {
			e.shared(health.OnNode(component, m.Name)).Needs(hosts[i].ssh).Follows(hosts[i].services, hosts[i].disk, store)
		}
	}
	api := e.shared(health.API).Follows(way, rules, store, first.services)
	var ready []*doctor.Check
	for i, h := range hosts {
		ready = append(ready, e.shared(health.OnNode(health.Ready, e.Clients.Nodes[i].Name)).Needs(h.ssh, api).Follows(h.services, h.disk, store, rules))
	}
	e.shared(health.KubeProxy).Needs(api)
	e.shared(health.CoreDNS).Needs(api)
	e.sharedWith(health.Addons, e.examineAddons).Needs(api).Follows(ready...)
	e.checkPolicies(api)
	add("certificates", e.certificatesLast).Needs(way).Follows(reached[:controlPlane]...).After(api)
	earlier := e.exam.Checks()
	e.shared(health.Verified).Follows(earlier...)
}

func (e *examination) disksHaveRoom(_ context.Context, i int) (string, error) {
	return e.vitals[i].Disks()
}

func (e *examination) variablesAreSet(_ context.Context, i int) (string, error) {
	return e.vitals[i].FlannelVariables()
}

func (e *examination) packetsFit(_ context.Context, i int) (string, error) {
	return e.vitals[i].MTU(e.networkMTU, e.Store.Cluster().Spec.Flannel.Backend == spec.BackendVXLAN)
}

func (e *examination) servicesRun(ctx context.Context, i int) (string, error) {
	return "", e.Clients.Hosts[e.Clients.Nodes[i].Name].Units.Active(ctx, append([]string{netcfg.Unit}, nodeconfig.RuntimeFor(e.Store.Cluster().Spec).Services...)...)
}
