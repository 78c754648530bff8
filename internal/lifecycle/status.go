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
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const apiStatusTimeout = 4 * time.Second

// Status is a cluster as the cloud and its engine see it now.
type Status struct {
	Summary
	// Healthy means verified once, with every server running and every node Ready.
	Healthy    bool   `json:"healthy"`
	API        string `json:"api,omitempty"`
	Credential string `json:"credential"`
	// CredentialOwner is the user whose rights the credential carries, unless it is supplied.
	CredentialOwner string       `json:"credentialOwner,omitempty"`
	Nodes           []NodeStatus `json:"nodes"`
	// Certificates has the one that expires first at its start.
	Certificates []Certificate `json:"certificates,omitempty"`
	// Reminders name what is about to expire, and what has not come to its end.
	Reminders []string        `json:"reminders,omitempty"`
	Snapshot  *SnapshotStatus `json:"snapshot,omitempty"`
	// Unfinished says what an operation has left to do with the nodes.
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
func (c *Cluster) Status(ctx context.Context) (status Status, err error) {
	var certificates []Certificate
	var snapshot *SnapshotStatus
	bug := together(func() { status, err = c.status(ctx) }, func() { certificates = c.liveCertificates(ctx, apiStatusTimeout) }, func() { snapshot = c.snapshotStatus(ctx) })
	status.Certificates, status.Reminders, status.Snapshot = certificates, c.reminders(certificates), snapshot
	return status, cmp.Or(bug, err)
}

func (c *Cluster) reminders(certificates []Certificate) (lines []string) {
	now := c.env.now()
	if i := slices.IndexFunc(certificates, func(c Certificate) bool { return c.ending(now) }); i >= 0 {
		first, tense := certificates[i], "expires"
		if first.Expires.Before(now) {
			tense = "expired"
		}
		lines = append(lines, fmt.Sprintf("The certificate %s of %s %s on %s. %s",
			first.Name, cmp.Or(first.Node, "the cluster"), tense, first.Expires.Format(time.DateOnly), first.renewalAdvice()))
	}
	if restore := c.store.Cluster().Restore; restore.HoldsUnits() || restore.Stage == state.Settling {
		lines = append(lines, "The restore of "+restore.Source+" has not come to its end. Run `kcl restore` again.")
	}
	rounds := map[string]roundOf{"certs": certsRound, "cloud-ca": cloudCARound, "credential": credentialRound, "ssh": sshRound}
	for _, name := range slices.Sorted(maps.Keys(rounds)) {
		if rounds[name].in(c.store).ID != "" {
			lines = append(lines, "A rotation has not come to its end. Run `kcl rotate "+name+"` again.")
		}
	}
	return lines
}

// status is Status without what takes sudo.
func (c *Cluster) status(ctx context.Context) (Status, error) {
	var (
		servers             map[string]provision.ServerStatus
		nodes               map[string]nodeState
		drift               []string
		cloudErr, engineErr error
	)
	err := together(
		func() { servers, cloudErr = c.servers(ctx) },
		func() { nodes, engineErr = c.nodes(ctx) },
		func() { drift = c.drift(ctx) },
	)
	if err != nil {
		return Status{}, err
	}
	if failure.Is(cloudErr, failure.Refused) {
		return Status{}, cloudErr
	}

	record := c.store.Cluster()
	status := Status{Summary: summarize(record), Credential: record.Choices.IdentityMode, Drift: drift}
	status.Unfinished = unfinishedWork(record)
	status.Healthy = status.Verified && status.Unfinished == ""
	if owner := record.Credential.OwnerName; owner != "" {
		status.Credential, status.CredentialOwner = status.Credential+", with the rights of "+owner, owner
	} else if status.Credential == spec.IdentitySupplied {
		status.Credential += ", by the entry " + record.Spec.Identity.Credential
	}
	if address := c.store.Address(); address.IsValid() {
		status.API = c.orchestrator().apiURL(address)
	}
	for _, err := range []error{cloudErr, engineErr} {
		if err != nil {
			status.Problems = append(status.Problems, err.Error())
		}
	}
	for _, m := range c.machines {
		row := m.status(servers, nodes)
		status.Nodes = append(status.Nodes, row)
		status.Healthy = status.Healthy && row.Server == "ACTIVE" && row.Node == "Ready"
	}
	return status, ctx.Err()
}

// status takes a nil map to mean that there was no answer.
func (m machine) status(servers map[string]provision.ServerStatus, nodes map[string]nodeState) NodeStatus {
	row := NodeStatus{Name: m.Name, Pool: m.Pool, Address: m.host().Address, ServerID: m.host().ServerID, Server: "unknown", Node: "unknown"}
	if server, found := servers[m.Name]; found {
		row.Server, row.ServerID = server.Status, server.ID
	} else if servers != nil {
		row.Server = "missing"
	}
	if node, found := nodes[m.Server]; found {
		row.Node, row.Version = map[bool]string{true: "Ready", false: "NotReady"}[node.ready], node.version
	} else if nodes != nil {
		row.Node = "missing"
	}
	return row
}

func (c *Cluster) servers(ctx context.Context) (map[string]provision.ServerStatus, error) {
	site, err := c.cloud(ctx)
	if err != nil {
		return nil, err
	}
	return site.Servers(ctx, ownerOf(c.store.Cluster()))
}

func (c *Cluster) nodes(ctx context.Context) (map[string]nodeState, error) {
	if !c.orchestrator().started(c.store) {
		return map[string]nodeState{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiStatusTimeout)
	defer cancel()
	return c.orchestrator().nodes(ctx, c.fleet)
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
