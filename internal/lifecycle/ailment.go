package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

const repairOrRestore = "Run `kcl repair`. If etcd has lost its quorum for good, run `kcl restore --snapshot latest`."

// ailment is why a node is down.
type ailment struct {
	reason string
	// server is Nova's status, or empty if the server is gone.
	server string
	// unreachable nodes take no command, and avoided ones are left out of the operation's stages.
	unreachable, avoided bool
}

func (a ailment) refusal(node string) error {
	return failure.New(failure.Refused, "%s is down, as %s; nothing was changed", node, a.reason).WithFix("Run `kcl repair` first.")
}

// checkup finds the nodes that are down. It blames none for what may be the fault of the way to it.
type checkup struct {
	*fleet
	// cutOff is why no node can be asked, if none can.
	cutOff error
	// api is one that answers, or nil.
	api admin
	// bug is a panic in a question.
	bug error

	mu     sync.Mutex
	ailing map[string]ailment
}

func examineNodes(ctx context.Context, site *site, nodes *fleet) (*checkup, error) {
	c := &checkup{fleet: nodes, ailing: map[string]ailment{}}
	if err := c.askNova(ctx, site); err != nil {
		return nil, err
	}
	if c.cutOff = c.gateway.Connect(ctx); c.cutOff != nil {
		return c, ctx.Err()
	}
	listed := c.askControlPlane(ctx)
	c.each(c.machines, func(m machine) {
		if node := listed[m.Server]; listed != nil && !node.ready {
			reason := "it is not Ready: " + strings.TrimSuffix(cmp.Or(node.reason, "the cluster does not list it"), ".")
			c.found(m, ailment{reason: reason, unreachable: c.ssh[m.Name].Connect(ctx) != nil})
		}
	})
	return c, cmp.Or(c.bug, ctx.Err())
}

func (c *checkup) found(m machine, a ailment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, known := c.ailing[m.Name]
	if a.server = "ACTIVE"; known {
		a.reason = before.reason
	}
	c.ailing[m.Name] = a
}

// each asks, side by side, the nodes that are in the cluster and are not known to be out of reach.
func (c *checkup) each(nodes []machine, ask func(machine)) {
	askable := only(nodes, func(m machine) bool { return m.isIn() && !c.ailing[m.Name].unreachable })
	c.bug = cmp.Or(c.bug, cmp.Or(askEach(askable, func(_ int, m machine) error {
		ask(m)
		return nil
	})...))
}

// isIn is false of a node that has not finished joining, or is leaving.
func (m machine) isIn() bool { return !m.joining() && m.member.Stage != state.Leaving }

func (c *checkup) askNova(ctx context.Context, site *site) error {
	servers, err := site.Compute.Statuses(ctx, ownerOf(c.store.Cluster()))
	if err != nil {
		return err
	}
	// One that comes or goes may have a vote in etcd.
	for _, m := range only(c.machines, func(m machine) bool { return m.isIn() || m.ControlPlane && servers[m.Name].Status == "SHUTOFF" }) {
		down := ailment{unreachable: true, server: servers[m.Name].Status}
		switch down.server {
		case "ACTIVE", "MIGRATING":
			continue
		case "":
			if err := site.Compute.ConfirmGone(ctx, m.host().ServerID); err != nil {
				return err
			}
			down.reason = "its server is gone"
		default:
			down.reason = "its server is " + down.server
		}
		c.ailing[m.Name] = down
	}
	return nil
}

// askControlPlane returns the nodes as the engine lists them, or nil if no API answers.
func (c *checkup) askControlPlane(ctx context.Context) (listed map[string]nodeState) {
	silent := map[string]error{}
	c.each(c.controlPlane(), func(m machine) {
		if err := c.ssh[m.Name].Connect(ctx); err != nil {
			c.found(m, ailment{reason: err.Error(), unreachable: true})
			return
		}
		if m.runsEtcd() && !c.etcdAnswers(ctx, m) {
			c.found(m, ailment{reason: "its etcd member does not answer"})
			return
		}
		api, nodes, err := c.askAPI(ctx, m)
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil {
			silent[m.Name] = err
		} else {
			c.api, listed = api, nodes
		}
	})
	// With no quorum, no API answers, and the fault is that of the members that are down.
	if listed != nil || !slices.ContainsFunc(c.controlPlane(), func(m machine) bool { return c.ailing[m.Name].reason != "" }) {
		for _, m := range c.among(slices.Collect(maps.Keys(silent))) {
			c.found(m, ailment{reason: silent[m.Name].Error()})
		}
	}
	return listed
}

func (c *checkup) etcdAnswers(ctx context.Context, m machine) bool {
	client, err := c.etcdOf(m)
	return err == nil && client.Answers(ctx, m.etcdMember())
}

func (c *checkup) askAPI(ctx context.Context, m machine) (admin, map[string]nodeState, error) {
	api, err := c.orchestrator().admin(c.fleet, m)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := api.nodes(ctx)
	return api, nodes, err
}

// examine finds the nodes that are down, and leaves them out of the stages. With mends,
// only those that take no command are left out, since the rest may be what is to be put right.
func (c *change) examine(ctx context.Context, mends bool) (*checkup, error) {
	found, err := examineNodes(ctx, c.checked.site, c.cluster.fleet)
	if err != nil {
		return nil, err
	}
	c.triage(found, mends)
	return found, nil
}

// logInAndExamine begins an operation that leaves the file as it is.
func (c *change) logInAndExamine(ctx context.Context) (*checkup, error) {
	if err := c.login(ctx); err != nil {
		return nil, err
	}
	return c.examine(ctx, false)
}

func (c *change) triage(found *checkup, mends bool) {
	c.ailing, c.api = found.ailing, found.api
	sound := slices.ContainsFunc(found.controlPlane(), func(m machine) bool { return m.isIn() && c.ailing[m.Name].reason == "" })
	for _, m := range found.machines {
		if a, ails := c.ailing[m.Name]; ails {
			a.avoided = a.unreachable || !mends && m.member.Stage == "" && m.member.BootID == "" && (sound || !m.ControlPlane)
			c.ailing[m.Name] = a
		}
	}
}

func (c *change) ails(m machine) bool { return c.ailing[m.Name].reason != "" }

func (c *change) warnOfAvoided(going map[string]bool) {
	for _, m := range c.cluster.machines {
		if a := c.ailing[m.Name]; a.avoided && !going[m.Name] {
			c.warn(fmt.Sprintf("%s is left as it is, as %s. `kcl repair` fixes or replaces it.", m.Name, a.reason))
			c.Plan.Down = append(c.Plan.Down, m.Name)
		}
	}
}

// refuseAiling is for an operation that takes healthy nodes out of service.
func (c *change) refuseAiling() error {
	for _, m := range c.cluster.machines {
		if a := c.ailing[m.Name]; a.avoided && m.isIn() {
			return a.refusal(m.Name)
		}
	}
	return nil
}
