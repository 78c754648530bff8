package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
)

const apiStatusTimeout = 4 * time.Second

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
	Certificates []Certificate `json:"certificates,omitempty"`
	// Reminders name what is about to expire, and what has not come to its end.
	Reminders []string        `json:"reminders,omitempty"`
	Snapshot  *SnapshotStatus `json:"snapshot,omitempty"`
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

// Status asks the cloud and the cluster. What one of them cannot answer is a
// problem in the result, not an error. It starts no container.
func (c *Cluster) Status(ctx context.Context) (Status, error) {
	var (
		observed     observation
		err          error
		certificates []Certificate
		snapshot     *SnapshotStatus
	)
	bug := together(
		func() { observed, err = c.observe(ctx, observeTimeout) },
		// A command that times out closes its connection, so this must not give up before the health checks that share it.
		func() { certificates = c.liveCertificates(ctx, observeTimeout) },
		func() { snapshot = c.snapshotStatus(ctx) },
	)
	if err := cmp.Or(bug, err); err != nil {
		return Status{}, err
	}
	status, err := c.statusOf(observed)
	if status.Gone {
		return status, err
	}
	status.Certificates, status.Reminders, status.Snapshot = certificates, c.expiryReminders(certificates), snapshot
	status.Reminders = append(status.Reminders, endOfLifeReminders(c.store.Cluster().Spec, c.env.now())...)
	if status.Running == nil {
		status.Reminders = append(status.Reminders, c.resumeReminders()...)
	}
	return status, err
}

func (c *Cluster) expiryReminders(certificates []Certificate) (lines []string) {
	now := c.env.now()
	if i := slices.IndexFunc(certificates, func(c Certificate) bool { return c.ending(now) }); i >= 0 {
		first, tense := certificates[i], "expires"
		if first.Expires.Before(now) {
			tense = "expired"
		}
		lines = append(lines, fmt.Sprintf("The certificate %s of %s %s on %s. %s",
			first.Name, cmp.Or(first.Node, "the cluster"), tense, first.Expires.Format(time.DateOnly), first.renewalAdvice()))
	}
	return lines
}

// resumeReminders names the restore and the rotations that have begun and not finished.
func (c *Cluster) resumeReminders() (lines []string) {
	if restore := c.store.Cluster().Restore; isRestoring(restore) {
		lines = append(lines, "The restore of "+restore.Source+" has not come to its end. Run `kcl restore` again.")
	}
	rounds := map[string]roundOf{"certs": certsRound, "cloud-ca": cloudCARound, "credential": credentialRound, "encryption-key": encryptionRound, "ssh": sshRound}
	for _, name := range slices.Sorted(maps.Keys(rounds)) {
		if rounds[name].in(c.store).ID != "" {
			lines = append(lines, "A rotation has not come to its end. Run `kcl rotate "+name+"` again.")
		}
	}
	if record := c.store.Cluster(); encryptionIsDue(record) && record.Rotation.EncryptionKey.ID == "" && !isRestoring(record.Restore) {
		lines = append(lines, "Not every Secret is stored as security.encryptSecrets says yet. Run `kcl apply` with the cluster's file.")
	}
	return lines
}

// statusOf is Status without what takes sudo.
func (c *Cluster) statusOf(o observation) (Status, error) {
	if o.site == nil && failure.Is(o.CloudErr, failure.Refused) {
		return Status{}, o.CloudErr
	}
	record, conditions := c.store.Cluster(), health.Evaluate(o.Observation)
	status := Status{
		Summary: summarize(record), Healthy: conditions.Healthy(), Conditions: conditions, Running: o.Running,
		Credential: record.Choices.IdentityMode, Drift: o.drift,
	}
	status.Gone = o.Gone
	if o.Running == nil {
		status.Unfinished = unfinishedWork(record)
	}
	if owner := record.Credential.OwnerName; owner != "" {
		status.Credential, status.CredentialOwner = status.Credential+", with the rights of "+owner, owner
	} else if status.Credential == spec.IdentitySupplied {
		status.Credential += ", by the entry " + record.Spec.Identity.Credential
	}
	if address := c.store.Address(); address.IsValid() {
		status.API = c.orchestrator().apiURL(address)
	}
	// With no API to ask, every node is known to be missing from it.
	apiErr := o.APIErr
	if o.Gone || !c.orchestrator().started(c.store) {
		apiErr = nil
	}
	for _, err := range []error{o.CloudErr, apiErr} {
		if err != nil {
			status.Problems = append(status.Problems, err.Error())
		}
	}
	for i, m := range c.machines {
		n := o.Nodes[i]
		status.Nodes = append(status.Nodes, NodeStatus{
			Name: m.Name, Pool: m.Pool, Address: m.host().Address, ServerID: n.ServerID,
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

func (c *Cluster) servers(ctx context.Context) (map[string]resource.ServerStatus, error) {
	site, err := c.cloud(ctx)
	if err != nil {
		return nil, err
	}
	return site.Compute.Statuses(ctx, ownerOf(c.store.Cluster()))
}

// together runs the functions side by side. Its error is a panic in one of them.
func together(funcs ...func()) error {
	var group errgroup.Group
	for _, f := range funcs {
		group.Go(failure.Guarded(func() error {
			f()
			return nil
		}))
	}
	return group.Wait()
}
