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
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Status is a cluster as the cloud and its engine see it now.
type Status struct {
	Summary
	// Healthy is true if every condition was observed, and holds.
	Healthy    bool              `json:"healthy"`
	Conditions health.Conditions `json:"conditions"`
	// Running is the operation that is in progress, if there is one.
	Running    *health.Run `json:"running,omitempty"`
	API        string      `json:"api,omitempty"`
	Credential string      `json:"credential"`
	// CredentialOwner is the user whose rights the credential carries, unless it is supplied.
	CredentialOwner string       `json:"credentialOwner,omitempty"`
	Nodes           []NodeStatus `json:"nodes"`
	// Certificates has the one that expires first at its start.
	Certificates []observe.Certificate `json:"certificates,omitempty"`
	// Reminders name what is about to expire, and what has not come to its end.
	Reminders []string          `json:"reminders,omitempty"`
	Snapshot  *snapshots.Status `json:"snapshot,omitempty"`
	// Unfinished says what an operation that is no longer running has left to do with the nodes.
	Unfinished string `json:"unfinished,omitempty"`
	// Drift lists what was edited in the cluster, and so differs from the file.
	Drift []string `json:"drift,omitempty"`
	// Problems says what could not be asked, and why.
	Problems []string `json:"problems,omitempty"`
}

// NodeStatus is one node of a Status.
type NodeStatus struct {
	Name     string     `json:"name"`
	Pool     string     `json:"pool"`
	Address  netip.Addr `json:"address,omitzero"`
	ServerID string     `json:"serverID,omitempty"`
	// Server is Nova's status, "missing" or "unknown".
	Server string `json:"server"`
	// Node is "Ready", "NotReady", "missing" or "unknown".
	Node    string `json:"node"`
	Version string `json:"version,omitempty"`
}

// Read asks the cloud and the cluster. What one of them cannot answer is a
// problem in the result, not an error. It starts no container.
func Read(ctx context.Context, c *existing.Cluster) (Status, error) {
	var (
		observed     observe.Observation
		err          error
		certificates []observe.Certificate
		snapshot     *snapshots.Status
	)
	bug := parallel.Do(
		func() { observed, err = observe.Cluster(ctx, c, observe.Timeout) },
		// A command that times out closes its connection, so this must not give up before the health checks that share it.
		func() { certificates = observe.LiveCertificates(ctx, c, observe.Timeout) },
		func() { snapshot = snapshots.ReadStatus(ctx, c) },
	)
	if err := cmp.Or(bug, err); err != nil {
		return Status{}, err
	}
	status, err := statusOf(c, observed)
	if status.Gone {
		return status, err
	}
	status.Certificates, status.Reminders, status.Snapshot = certificates, expiryReminders(c, certificates), snapshot
	status.Reminders = append(status.Reminders, rollout.EndOfLifeReminders(c.Store.Cluster().Spec, c.Env.Time())...)
	if status.Running == nil {
		status.Reminders = append(status.Reminders, resumeReminders(c)...)
	}
	return status, err
}

func expiryReminders(c *existing.Cluster, certificates []observe.Certificate) (lines []string) {
	now := c.Env.Time()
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

// resumeReminders names the restore and the rotations that have begun and not finished.
func resumeReminders(c *existing.Cluster) (lines []string) {
	if restore := c.Store.Cluster().Restore; rollout.IsRestoring(restore) {
		lines = append(lines, "The restore of "+restore.Source+" has not come to its end. Run `kcl restore` again.")
	}
	rounds := map[string]state.RoundOf{"certs": state.CertsRound, "cloud-ca": state.CloudCARound, "credential": state.CredentialRound, "encryption-key": state.EncryptionRound, "ssh": state.SshRound}
	for _, name := range slices.Sorted(maps.Keys(rounds)) {
		if rounds[name].In(c.Store).ID != "" {
			lines = append(lines, "A rotation has not come to its end. Run `kcl rotate "+name+"` again.")
		}
	}
	if record := c.Store.Cluster(); encryption.IsDue(record) && record.Rotation.EncryptionKey.ID == "" && !rollout.IsRestoring(record.Restore) {
		lines = append(lines, "Not every Secret is stored as security.encryptSecrets says yet. Run `kcl apply` with the cluster's file.")
	}
	return lines
}

// statusOf is Status without what takes sudo.
func statusOf(c *existing.Cluster, o observe.Observation) (Status, error) {
	if o.Site == nil && failure.Is(o.CloudErr, failure.Refused) {
		return Status{}, o.CloudErr
	}
	record, conditions := c.Store.Cluster(), health.Evaluate(o.Observation)
	status := Status{
		Summary: Summarize(record), Healthy: conditions.Healthy(), Conditions: conditions, Running: o.Running,
		Credential: record.Choices.IdentityMode, Drift: o.Drift,
	}
	status.Gone = o.Gone
	if o.Running == nil {
		status.Unfinished = rollout.UnfinishedWork(record)
	}
	if owner := record.Credential.OwnerName; owner != "" {
		status.Credential, status.CredentialOwner = status.Credential+", with the rights of "+owner, owner
	} else if status.Credential == spec.IdentitySupplied {
		status.Credential += ", by the entry " + record.Spec.Identity.Credential
	}
	if address := c.Store.Address(); address.IsValid() {
		status.API = nodeconfig.RuntimeFor(c.Store.Cluster().Spec).APIURL(address)
	}
	// With no API to ask, every node is known to be missing from it.
	apiErr := o.APIErr
	if o.Gone || !c.Clients.HasAPI() {
		apiErr = nil
	}
	for _, err := range []error{o.CloudErr, apiErr} {
		if err != nil {
			status.Problems = append(status.Problems, err.Error())
		}
	}
	for i, m := range c.Clients.Nodes {
		n := o.Nodes[i]
		status.Nodes = append(status.Nodes, NodeStatus{
			Name: m.Name, Pool: m.Pool, Address: m.Record().Address, ServerID: n.ServerID,
			Server: cmp.Or(n.ServerStatus, "missing"), Node: readiness(n, apiErr), Version: n.Version,
		})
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
