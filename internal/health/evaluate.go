package health

import "cmp"

// evaluation builds the list of conditions. A condition is added after those that can cause it to fail.
type evaluation struct {
	Observation
	conditions Conditions
	// rootCause has an entry for each condition that does not hold.
	rootCause map[string]string
}

// Evaluate returns every condition that applies to the observed cluster.
func Evaluate(o Observation) Conditions {
	e := &evaluation{Observation: o, rootCause: map[string]string{}}
	if e.add(Cloud, e.cloud()); o.Gone {
		return e.conditions
	}
	if e.add(Operation, e.operation()); o.Stopped {
		return e.conditions
	}
	e.addServers()
	e.addEtcd()
	e.addFlannel()
	e.addControlPlane()
	e.addReadiness()
	e.addWorkloads()
	if o.Agent != nil {
		e.add(Agent, o.Agent.Condition(), API)
	}
	// An unfinished create explains everything else. In any other cluster, the test can pass only once the rest holds.
	var causes []string
	if others := e.conditions.Causes(); o.Created && len(others) > 0 {
		causes = []string{others[0].Name}
	}
	e.add(Verified, e.verified(), causes...)
	for i := range e.conditions {
		c := &e.conditions[i]
		if c.Status == OK || c.Name == Cloud {
			continue
		}
		if !o.Created && c.Name != Verified {
			c.Because = Verified
		}
		if o.Running != nil {
			c.Fix = o.Running.Advice()
		}
	}
	return e.conditions
}

// add appends a condition. If it does not hold, and one of its possible causes does not either, it is a symptom of that cause.
func (e *evaluation) add(name string, c Condition, causes ...string) {
	if c.Name = name; c.Status != OK {
		for _, cause := range causes {
			c.Because = cmp.Or(c.Because, e.rootCause[cause])
		}
		e.rootCause[name] = cmp.Or(c.Because, name)
	}
	e.conditions = append(e.conditions, c)
}

// onControlPlane names a condition on each control-plane node.
func (e *evaluation) onControlPlane(kind string) (names []string) {
	for _, n := range e.Nodes {
		if n.ControlPlane {
			names = append(names, OnNode(kind, n.Name))
		}
	}
	return names
}

// ifNoneHolds returns the conditions only if all of them fail. One replica of a component is enough for what depends on it.
func (e *evaluation) ifNoneHolds(names []string) []string {
	for _, name := range names {
		if e.rootCause[name] == "" {
			return nil
		}
	}
	return names
}

// repair names the command that fixes drift.
func (e *evaluation) repair() string {
	if e.Created {
		return "Run `kcl repair`"
	}
	return "Run the cluster's `kcl create` again"
}

func (e *evaluation) cloud() Condition {
	switch {
	case e.Gone:
		return failing("cluster %s is gone: the cloud has none of its resources, so someone has deleted it", e.Name).
			withFix("Run `kcl delete %s --id %s` to remove its state from this machine.", e.Name, e.ID)
	case e.CloudErr != nil:
		return fromError(Unknown, e.CloudErr)
	}
	return ok("%s", e.Cloud)
}

func (e *evaluation) operation() Condition {
	switch {
	case e.Stopped && e.Running != nil:
		return failing("cluster %s is stopped", e.Name).withFix("%s", e.Running.Advice())
	case e.Stopped:
		return failing("cluster %s is stopped", e.Name).withFix("Run `kcl start %s`.", e.Name)
	case e.Running != nil:
		return ok("%s", e.Running)
	case e.Unfinished != nil:
		return fromError(Failing, e.Unfinished)
	}
	return ok("none is running or unfinished")
}

func (e *evaluation) verified() Condition {
	switch {
	case !e.Created:
		return failing("the creation of the cluster has not finished").withFix("%s, which resumes where it stopped.", e.repair())
	case e.Tested:
		return ok("the network test has passed on these servers")
	case e.Running != nil:
		return ok("the running operation ends with the network test")
	}
	return failing("the network test has not passed since the nodes last changed").withFix("Run `kcl verify`.")
}
