// Package diagnose implements `kcl doctor`, which finds the root causes of a cluster's problems, and `kcl bundle`, which
// collects its logs. Neither changes anything.
package diagnose

import (
	"context"
	"fmt"
	"time"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

const runAgain = "Run `kcl doctor` again. If the problem remains, `kcl bundle` collects what is needed to investigate it."

// Doctor checks the cluster from the cloud up.
func Doctor(ctx context.Context, c *existing.Cluster) (doctor.Report, error) {
	c.InvalidateCloud()
	observed, err := observe.Cluster(ctx, c, observe.Timeout)
	if err != nil {
		return doctor.Report{}, err
	}
	e := &examination{
		cluster: c, observed: observed, conditions: health.Evaluate(observed.Observation),
		suite: doctor.Suite{Fix: runAgain}, conditionChecks: map[string]*doctor.Check{},
	}
	if login := e.addCondition(health.Cloud); observed.Stopped {
		e.addCondition(health.Operation)
	} else if !observed.Gone {
		e.addChecks(login)
	}
	report, record := e.suite.Run(ctx), c.Store.Cluster()
	report.Cluster, report.Advice = record.Name, advice(record, c.Env.Time())

	// A diagnosis quotes journals, and gets pasted into tickets.
	scrubber, _ := c.Scrubber() // An unreadable clouds.yaml is already a finding.
	for i := range report.Checks {
		r := &report.Checks[i]
		r.Detail, r.Evidence = scrubber.Text(r.Detail), scrubber.Lines(r.Evidence)
		if observed.Running != nil && r.Outcome == doctor.Finding && r.Check != health.Cloud {
			r.Fix = observed.Running.Advice()
		}
	}
	return report, ctx.Err()
}

// examination builds the suite of checks: one for each health condition, and those that only the doctor makes.
type examination struct {
	cluster    *existing.Cluster
	observed   observe.Observation
	conditions health.Conditions
	suite      doctor.Suite
	// conditionChecks holds the check of each health condition, by name.
	conditionChecks map[string]*doctor.Check

	// nodes starts with the control plane.
	nodes []*nodeProbes
	// These are the checks that those of later layers refer to. gateway passes if there is an SSH route to the nodes.
	network, rules, gateway, etcd *doctor.Check
}

// addChecks adds the checks, layer by layer. The nodes are checked even while the cloud's API is down.
func (e *examination) addChecks(login *doctor.Check) {
	e.addCondition(health.Operation)
	cloud := &cloudProbes{cluster: e.cluster, project: e.observed.Project}
	e.suite.Add("credential", cloud.credential).Needs(login)
	e.network = e.suite.Add("network", cloud.network).Needs(login)
	e.rules = e.suite.Add("security-groups", cloud.securityGroups).Needs(e.network)
	e.suite.Add("foreign-rules", cloud.foreignRules).Needs(login).After(e.network)
	for _, n := range e.cluster.Clients.Nodes {
		server := e.addCondition(health.OnNode(health.Server, n.Name)).Needs(login)
		e.nodes = append(e.nodes, &nodeProbes{cluster: e.cluster, cloud: cloud, node: n, server: server})
	}
	reached := e.addHostChecks()
	e.addPodNetworkChecks(reached)
	api := e.addOrchestratorChecks()
	certificates := func(ctx context.Context) (string, error) { return probeCertificates(ctx, e.cluster) }
	e.suite.Add("certificates", certificates).Needs(e.gateway).Follows(reached[:len(e.controlPlane())]...).After(api)
	earlier := e.suite.Checks()
	e.addCondition(health.Verified).Follows(earlier...)
}

// addHostChecks checks each node's SSH, clock, disks and setup. It returns the checks of SSH.
func (e *examination) addHostChecks() (reached []*doctor.Check) {
	if e.cluster.Store.Cluster().Choices.Endpoint != "" {
		e.gateway = e.suite.Add("gateway", func(ctx context.Context) (string, error) { return "", e.cluster.Clients.OpenGateway(ctx) }).Follows(e.network, e.rules)
	}
	for _, n := range e.nodes {
		n.ssh = e.addOnNode("ssh", n, n.readHost).Follows(n.server, e.rules)
		if reached = append(reached, n.ssh); e.gateway == nil {
			e.gateway = n.ssh // Without an API endpoint, the first node is the gateway.
		} else {
			n.ssh.Needs(e.gateway)
		}
	}
	e.suite.Add("clocks", func(context.Context) (string, error) { return probeClocks(e.nodes) }).Needs(e.gateway).After(reached...)
	for _, n := range e.nodes {
		n.disk = e.addOnNode("disk", n, n.diskSpace).Needs(n.ssh)
	}
	for _, n := range e.nodes {
		n.setup = e.addOnNode("setup", n, n.setupUnits).Needs(n.ssh).Follows(n.disk)
	}
	return reached
}

// addPodNetworkChecks checks etcd, flannel, and the services that depend on flannel.
func (e *examination) addPodNetworkChecks(reached []*doctor.Check) {
	e.etcd = e.addConditionWith(health.Etcd, e.probeEtcd).Needs(e.gateway)
	for _, member := range e.controlPlane() {
		e.etcd.Follows(member.disk, member.setup)
	}
	space := e.addCondition(health.EtcdSpace).Needs(e.gateway)
	config := e.suite.Add("flannel-config", func(ctx context.Context) (string, error) { return probeFlannelConfig(ctx, e.cluster) }).Needs(e.gateway, e.etcd)
	for _, n := range e.nodes {
		n.variables = e.addOnNode("flannel-variables", n, n.flannelVariables).Needs(n.ssh)
	}
	var running []*doctor.Check
	for _, n := range e.nodes {
		n.services = e.addOnNode("services", n, n.serviceUnits).Needs(n.ssh).Follows(n.disk, n.setup, n.variables, config, e.rules, space)
		running = append(running, n.services)
	}
	e.addCondition(health.FlannelLeases).Needs(e.gateway, e.etcd).Follows(config).Follows(running...)
	e.addCondition(health.FlannelEtcd).Needs(e.gateway).Follows(e.network, e.rules, e.etcd).Follows(reached...)
	for _, n := range e.nodes {
		e.addOnNode("mtu", n, n.mtu).Needs(n.services)
	}
}

// addOrchestratorChecks checks Kubernetes or Swarm, and the add-ons. It returns the check of the API.
func (e *examination) addOrchestratorChecks() *doctor.Check {
	for _, n := range e.controlPlane() {
		for _, component := range health.Components() {
			e.addCondition(health.OnNode(component, n.node.Name)).Needs(n.ssh).Follows(n.services, n.disk, e.etcd)
		}
	}
	api := e.addCondition(health.API).Follows(e.gateway, e.rules, e.etcd, e.nodes[0].services)
	var ready []*doctor.Check
	for _, n := range e.nodes {
		ready = append(ready, e.addCondition(health.OnNode(health.Ready, n.node.Name)).Needs(n.ssh, api).Follows(n.services, n.disk, e.etcd, e.rules))
	}
	e.addCondition(health.KubeProxy).Needs(api)
	e.addCondition(health.CoreDNS).Needs(api)
	e.addConditionWith(health.Addons, e.probeAddons).Needs(api).Follows(ready...)
	if e.cluster.Clients.Kubernetes != nil && !e.cluster.Store.Cluster().Spec.Addons.NetworkPolicy {
		e.suite.Add("network-policies", e.probeUnenforcedPolicies).Needs(api)
	}
	return api
}

func (e *examination) addOnNode(kind string, n *nodeProbes, probe doctor.Probe) *doctor.Check {
	return e.suite.Add(kind+"/"+n.node.Name, probe)
}

func (e *examination) controlPlane() []*nodeProbes {
	return e.nodes[:len(e.cluster.Clients.ControlPlane())]
}

// advice lists what could be better about a cluster that works: a release near its end of life, and features that new clusters have by default.
func advice(record state.Cluster, now time.Time) (all []doctor.Advice) {
	if notice, successor := rollout.EndOfLife(record.Spec, now); notice != "" {
		all = append(all, doctor.Advice{Subject: "version", Detail: notice, Fix: rollout.UpgradeAdvice(successor)})
	}
	var missing []string
	for _, feature := range clusterfile.MissingFeatures(record.Spec, record.Defaults) {
		if feature.Field != "security.encryptSecrets" || !kubeadm.HasOwnEncryption(record.Spec) {
			missing = append(missing, fmt.Sprintf("%s: %s (%s)", feature.Field, feature.Value, feature.Gain))
		}
	}
	if len(missing) == 0 {
		return all
	}
	return append(all, doctor.Advice{
		Subject: "features", Detail: "this cluster lacks features that kcl turns on by default", Items: missing,
		Fix: "Run `kcl config > cluster.yaml`, add the keys that you want, and run `kcl apply -f cluster.yaml`.",
	})
}
