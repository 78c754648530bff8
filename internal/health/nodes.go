package health

import "slices"

func (e *evaluation) addServers() {
	for _, n := range e.Nodes {
		var causes []string
		if n.ServerStatus == ServerUnknown {
			causes = []string{Cloud}
		}
		e.add(OnNode(Server, n.Name), e.server(n), append(causes, ifChanging(n)...)...)
	}
}

// ifChanging blames an interrupted operation for the node that it was working on.
func ifChanging(n Node) []string {
	if n.Changing {
		return []string{Operation}
	}
	return nil
}

func (e *evaluation) server(n Node) Condition {
	evidence := "Nova shows server " + n.ServerID + " as " + n.ServerStatus
	switch n.ServerStatus {
	case "ACTIVE", "MIGRATING":
		return ok("%s", n.ServerStatus)
	case ServerUnknown:
		return unknown("server "+n.Server, e.CloudErr)
	case "SHUTOFF", "SHELVED", "SHELVED_OFFLOADED":
		return failing("server %s is stopped", n.Server).withEvidence(evidence).withFix("%s, which starts it.", e.repair())
	case "":
		if n.ServerErr != nil {
			return fromError(Failing, n.ServerErr)
		}
		return failing("server %s is missing", n.Server).withFix("%s, which creates a new one.", e.repair())
	}
	fix := "See `openstack server show " + n.ServerID + "`"
	if !n.BareMetal {
		fix += " and `kcl logs " + n.Name + " --console`"
	}
	return failing("server %s is not running", n.Server).withEvidence(evidence).withFix("%s.", fix)
}

// addControlPlane adds each component on each control-plane node, and then the API at the cluster's address.
func (e *evaluation) addControlPlane() {
	for _, n := range e.Nodes {
		causes := append([]string{OnNode(Server, n.Name), Etcd}, ifChanging(n)...)
		for _, name := range Components() {
			probe, applies := n.Components[name]
			if !applies {
				continue
			}
			e.add(OnNode(name, n.Name), e.component(name, n, probe), causes...)
			if name == APIServer {
				// The other components exit when they cannot renew their leader lease.
				causes = append(causes, OnNode(APIServer, n.Name), e.ifOutOfSpace())
			}
		}
	}
	api := ok("")
	if e.APIErr != nil {
		api = fromError(Failing, e.APIErr)
	}
	e.add(API, api, slices.Concat(e.onControlPlane(Server), e.onControlPlane(APIServer), e.onControlPlane(SwarmManager))...)
}

// Components lists the control-plane components of both orchestrators, each after those that it needs.
func Components() []string { return []string{APIServer, ControllerManager, Scheduler, SwarmManager} }

func (e *evaluation) component(name string, n Node, probe Probe) Condition {
	switch {
	case probe.Unreachable != nil:
		return unknown(name+" on "+n.Name, probe.Unreachable)
	case probe.Err == nil:
		return ok("")
	case name == SwarmManager:
		return failing("%s does not work as a Swarm manager: %v", n.Name, probe.Err).
			withFix("See `kcl logs %s -u docker`. More than half of the managers must run and reach each other. %s, which restarts Docker.", n.Name, e.repair())
	}
	return failing("%s on %s is not healthy: %v", name, n.Name, probe.Err).
		withFix("%s, which restores a missing static pod manifest. If the component keeps exiting, see `kcl logs %s -u %s`.", e.repair(), n.Name, name)
}

func (e *evaluation) addReadiness() {
	for _, n := range e.Nodes {
		causes := slices.Concat([]string{OnNode(Server, n.Name), API, OnNode(SwarmManager, n.Name), e.ifOutOfSpace()}, ifChanging(n))
		e.add(OnNode(Ready, n.Name), e.ready(n), causes...)
	}
}

func (e *evaluation) ready(n Node) Condition {
	switch {
	case e.APIErr != nil:
		return unknown("node "+n.Server, e.APIErr)
	case !n.Registered:
		return failing("%s has no node %s", e.Orchestrator, n.Server).withFix("%s", n.UnregisteredFix)
	case !n.Ready:
		return failing("node %s is not Ready", n.Server).withEvidence(n.NotReadyReason).withFix("%s", n.NotReadyFix)
	}
	return ok("%s", n.Version)
}
