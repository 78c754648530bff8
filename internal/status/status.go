// Package status turns a cluster's state and observed health into what `kcl list`, `kcl status` and the dashboard show.
package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Status is a cluster as the cloud and the orchestrator see it now.
type Status struct {
	Summary
	// Healthy is true if every condition was observed, and holds.
	Healthy    bool              `json:"healthy"`
	Conditions health.Conditions `json:"conditions"`
	// Stopped is true if `kcl stop` has stopped the cluster.
	Stopped bool `json:"stopped,omitempty"`
	// Running is the operation that is in progress, if there is one.
	Running    *health.Run `json:"running,omitempty"`
	API        string      `json:"api,omitempty"`
	Credential string      `json:"credential"`
	// CredentialOwner is the user whose rights the credential carries, unless it is supplied.
	CredentialOwner string       `json:"credentialOwner,omitempty"`
	Nodes           []NodeStatus `json:"nodes"`
	// Certificates is sorted by expiry, the earliest first.
	Certificates []observe.Certificate `json:"certificates,omitempty"`
	// Reminders name what is about to expire, and what has not finished.
	Reminders []string          `json:"reminders,omitempty"`
	Snapshot  *snapshots.Status `json:"snapshot,omitempty"`
	// Agent is nil for a cluster that has none. Autoscaled lists the pools that it resizes.
	Agent      *health.AgentStatus `json:"agent,omitempty"`
	Autoscaled []PoolStatus        `json:"autoscaled,omitempty"`
	// Unfinished says what an operation that is no longer running has left to do with the nodes.
	Unfinished string `json:"unfinished,omitempty"`
	// Drift lists what was edited in the cluster, and so differs from the file.
	Drift []string `json:"drift,omitempty"`
	// Problems says what could not be checked, and why.
	Problems []string `json:"problems,omitempty"`
}

// PoolStatus is the size of an autoscaled pool, and its bounds.
type PoolStatus struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
	Min   int    `json:"min"`
	Max   int    `json:"max"`
}

func (p PoolStatus) String() string {
	return fmt.Sprintf("%s has %d (%d to %d)", p.Name, p.Count, p.Min, p.Max)
}

// NodeStatus is one node of a Status.
type NodeStatus struct {
	Name    string     `json:"name"`
	Pool    string     `json:"pool"`
	Address netip.Addr `json:"address,omitzero"`
	// FloatingIP is the node's own, if it has one.
	FloatingIP netip.Addr `json:"floatingIP,omitzero"`
	ServerID   string     `json:"serverID,omitempty"`
	// Server is Nova's status, "missing" or "unknown".
	Server string `json:"server"`
	// Node is "Ready", "NotReady", "missing", "stopped" or "unknown".
	Node    string `json:"node"`
	Version string `json:"version,omitempty"`
	// Cordoned is set for a node that takes no new pods.
	Cordoned bool `json:"cordoned,omitempty"`
}

// NeedsAttention reports whether the node is not in service.
func (n NodeStatus) NeedsAttention() bool {
	return n.Node != "Ready" || n.Cordoned || n.Server != "ACTIVE" && n.Server != health.ServerUnknown
}

// Read asks the cloud and the cluster. What they cannot answer is a problem in the result, not an error. It starts no container.
func Read(ctx context.Context, c *existing.Cluster) (_ Status, err error) {
	var observed observe.Observation
	var certificates []observe.Certificate
	var snapshot *snapshots.Status
	panicked := parallel.Do(
		func() { observed, err = observe.Cluster(ctx, c, observe.Timeout) },
		// A command that times out closes its connection, so this must not give up before the health checks that share it.
		func() { certificates = observe.LiveCertificates(ctx, c, observe.Timeout) },
		func() { snapshot = snapshots.ReadStatus(ctx, c) },
	)
	if err := cmp.Or(panicked, err); err != nil {
		return Status{}, err
	}
	status, err := statusOf(c, observed)
	if status.Gone || status.Stopped {
		return status, err
	}
	status.Certificates, status.Snapshot, status.Reminders = certificates, snapshot, reminders(c, certificates, status.Running)
	return status, err
}

func reminders(c *existing.Cluster, certificates []observe.Certificate, running *health.Run) []string {
	now := c.Env.Time()
	lines := append(expiryReminders(certificates, now), rollout.EndOfLifeReminders(c.Store.Cluster().Spec, now)...)
	if running == nil {
		lines = append(lines, resumeReminders(c.Store)...)
	}
	return lines
}

// expiryReminders names the first certificate that needs renewal, if any does.
func expiryReminders(certificates []observe.Certificate, now time.Time) (lines []string) {
	if i := slices.IndexFunc(certificates, func(c observe.Certificate) bool { return c.NeedsRenewal(now) }); i >= 0 {
		first, tense := certificates[i], "expires"
		if first.Expires.Before(now) {
			tense = "expired"
		}
		lines = append(lines, fmt.Sprintf("The certificate %s of %s %s on %s. %s",
			first.Name, cmp.Or(first.Node, "the cluster"), tense, first.Expires.Format(time.DateOnly), first.RenewalAdvice()))
	}
	return lines
}

// resumeReminders names the restore and the rotations that have started and not finished.
func resumeReminders(store *state.Store) (lines []string) {
	record := store.Cluster()
	if rollout.IsRestoring(record.Restore) {
		lines = append(lines, "The restore of "+record.Restore.Source+" has not finished. Run `kcl restore` again.")
	}
	rounds := map[string]state.RoundOf{"ca": state.CARound, "certs": state.CertsRound, "cloud-ca": state.CloudCARound, "credential": state.CredentialRound, "encryption-key": state.EncryptionRound, "ssh": state.SSHRound}
	for _, name := range slices.Sorted(maps.Keys(rounds)) {
		if rounds[name].In(store).ID != "" {
			lines = append(lines, "A rotation has not finished. Run `kcl rotate "+name+"` again.")
		}
	}
	if encryption.IsDue(record) && record.Rotation.EncryptionKey.ID == "" && !rollout.IsRestoring(record.Restore) {
		lines = append(lines, "Not every Secret is stored as security.encryptSecrets says yet. Run `kcl apply` with the cluster's file.")
	}
	return lines
}

// statusOf builds the part of a Status that needs no sudo.
func statusOf(c *existing.Cluster, o observe.Observation) (Status, error) {
	if o.Project == nil && failure.Is(o.CloudErr, failure.Refused) {
		return Status{}, o.CloudErr
	}
	record, conditions := c.Store.Cluster(), health.Evaluate(o.Observation)
	status := Status{
		Summary: Summarize(record), Healthy: conditions.Healthy(), Conditions: conditions, Running: o.Running,
		Credential: record.Choices.IdentityMode, Drift: o.Drift,
	}
	if status.Gone, status.Stopped = o.Gone, o.Stopped; !o.Gone && !o.Stopped {
		status.Agent = o.Agent
	}
	for _, pool := range record.Spec.Workers {
		if pool.IsAutoscaled() {
			status.Autoscaled = append(status.Autoscaled, PoolStatus{Name: pool.Name, Count: pool.Count, Min: pool.Autoscale.Min, Max: pool.Autoscale.Max})
		}
	}
	if o.Running == nil {
		status.Unfinished = rollout.UnfinishedWork(record)
	}
	if owner := record.Credential.OwnerName; owner != "" {
		status.Credential, status.CredentialOwner = status.Credential+", with the permissions of "+owner, owner
	} else if status.Credential == spec.IdentitySupplied {
		status.Credential += ", by the entry " + record.Spec.Identity.Credential
	}
	if address := c.Store.Address(); address.IsValid() {
		status.API = nodeconfig.RuntimeFor(record.Spec).API.URL(address)
	}
	// With no API to ask, every node is known to be missing from it.
	apiErr := o.APIErr
	if o.Gone || o.Stopped || !c.Clients.HasAPI() {
		apiErr = nil
	}
	for _, err := range []error{o.CloudErr, apiErr} {
		if err != nil {
			status.Problems = append(status.Problems, err.Error())
		}
	}
	for i, node := range c.Clients.Nodes {
		n := o.Nodes[i]
		status.Nodes = append(status.Nodes, NodeStatus{
			Name: node.Name, Pool: node.Pool, Address: node.Record().Address, FloatingIP: record.NodeIPs[node.Name], ServerID: n.ServerID,
			Server: cmp.Or(n.ServerStatus, "missing"), Node: readiness(n, apiErr), Version: n.Version, Cordoned: n.Unschedulable,
		})
		if o.Stopped {
			status.Nodes[i].Node = "stopped"
		}
	}
	return status, nil
}

func readiness(n health.Node, apiErr error) string {
	switch {
	case apiErr != nil:
		return "unknown"
	case !n.Registered:
		return "missing"
	case !n.Ready:
		return "NotReady"
	}
	return "Ready"
}

// Summary is what the state alone says of a cluster.
type Summary struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Cloud   string `json:"cloud"`
	Project string `json:"project"`
	Region  string `json:"region"`
	Engine  string `json:"engine"`
	// Version is that of Kubernetes, or of Docker.
	Version string    `json:"version"`
	Nodes   int       `json:"nodeCount"`
	Created time.Time `json:"created"`
	// CreateFinished is true once a create has finished.
	CreateFinished bool `json:"verified"`
	// Gone is true once a command has seen that the cloud holds nothing of the cluster.
	Gone bool `json:"gone,omitempty"`
}

// Summarize describes a cluster from its record.
func Summarize(c state.Cluster) Summary {
	_, version := c.Spec.Release()
	return Summary{
		Name: c.Name, ID: c.ID, Cloud: c.Cloud.Entry, Project: c.Cloud.ProjectName, Region: c.Cloud.Region,
		Engine: c.Spec.Engine, Version: version, Nodes: len(c.Nodes().Members), Created: c.Created, CreateFinished: c.IsCreated(),
	}
}

// State is "created", "unfinished" or "gone".
func (s Summary) State() string {
	switch {
	case s.Gone:
		return "gone"
	case s.CreateFinished:
		return "created"
	}
	return "unfinished"
}

// EngineName is the orchestrator's name for a heading or a sentence.
func (s Summary) EngineName() string {
	if s.Engine == spec.EngineSwarm {
		return "Swarm"
	}
	return "Kubernetes"
}

// List returns the clusters that have local state. With an error it still returns those that it could read.
func List(env session.Env) ([]Summary, error) {
	stores, err := env.Home.List("")
	summaries := []Summary{}
	for _, store := range stores {
		summary := Summarize(store.Cluster())
		summary.Gone = store.Files().SeenGone()
		summaries = append(summaries, summary)
	}
	return summaries, err
}

// Matching returns the local clusters that the environment's selectors could mean.
func Matching(env session.Env) (summaries []Summary) {
	selection, _ := env.Resolve() // Opening a cluster reports the error.
	all, _ := List(env)
	for _, summary := range all {
		if slices.ContainsFunc(selection.Candidates, func(s *state.Store) bool { return s.Cluster().ID == summary.ID && env.AllowsBinding(s.Cluster().Cloud) }) {
			summaries = append(summaries, summary)
		}
	}
	return summaries
}
