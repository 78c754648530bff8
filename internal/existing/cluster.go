// Package existing opens a cluster that has local state, for the commands that read it or build an operation on it.
package existing

import (
	"context"
	"sync"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// Cluster is a cluster that is open for reading. It holds no lock, and logs in to the cloud only when that is needed.
type Cluster struct {
	Store   *state.Store
	Clients *connect.Clients
	Env     session.Env

	mu      sync.Mutex
	project *session.Project
	// rejected is a login error that is not retried, because repeating a wrong password can lock the account.
	rejected error
}

// Open finds the one local cluster that matches the environment's selectors, nameOrID unless that is empty, and any
// server names among the nodes.
func Open(env session.Env, nameOrID string, nodes ...string) (*Cluster, error) {
	selected, err := env.Selecting(session.Selector{Source: "the command line", Value: nameOrID}).Selecting(session.SelectorsOfNodes(nodes)...).Resolve()
	if err != nil {
		return nil, err
	}
	store := selected.Store
	if store == nil {
		return nil, env.NoState(selected)
	}
	env.LogSelected(store.Cluster().Name, store.Cluster().ID)
	if err := store.CheckKeys(); err != nil {
		return nil, err
	}
	return New(env, env.Clients(store), nil), nil
}

// New returns a cluster that uses those clients, and that login unless it is nil.
func New(env session.Env, clients *connect.Clients, project *session.Project) *Cluster {
	return &Cluster{Store: clients.Store, Clients: clients, Env: env, project: project}
}

// Reconnect replaces the connections with those that the state describes now.
func (c *Cluster) Reconnect() {
	c.Clients.Close()
	c.Clients = c.Env.Clients(c.Store)
}

// Close closes the connections to the nodes.
func (c *Cluster) Close() error { return c.Clients.Close() }

// LogIn logs in to the cluster's project and region, once.
func (c *Cluster) LogIn(ctx context.Context) (*session.Project, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.project != nil || c.rejected != nil {
		return c.project, c.rejected
	}
	binding := c.Store.Cluster().Cloud
	env := c.Env.At(binding)
	config, entry, err := env.Entry("", nil)
	if err != nil {
		return nil, err
	}
	project, err := env.Connect(ctx, config, entry)
	if failure.Is(err, failure.BadInput) {
		c.rejected = err
	}
	if err != nil {
		return nil, err
	}
	if !project.Binding.Same(binding) {
		return nil, failure.New(failure.Refused, "the cluster is on cloud %s, and that entry now leads to %s", binding, project.Binding).
			WithFix("%s", session.SwitchCloudAdvice(binding, project.Binding))
	}
	project.Track(c.Store)
	c.project = project
	return project, nil
}

// loggedIn returns nil until a login has succeeded.
func (c *Cluster) loggedIn() *session.Project {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.project
}

// LogInBeforeFullScreen logs in and then turns prompts and notes off, so that none appears once a full-screen view has the terminal. A login that
// fails shows in the status.
func (c *Cluster) LogInBeforeFullScreen(ctx context.Context) error {
	_, _ = c.LogIn(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Env.AskPassword, c.Env.Tell, c.Env.Note = nil, nil, nil
	return ctx.Err()
}

// InvalidateCloud drops the cached listings of cloud resources.
func (c *Cluster) InvalidateCloud() {
	if project := c.loggedIn(); project != nil {
		project.Invalidate()
	}
}

// Gone returns an error that wraps statesync.ErrGone if the cluster was gone when a command last asked the cloud. It makes no request.
func (c *Cluster) Gone() error {
	if c.Store.Files().SeenGone() {
		return statesync.GoneError(c.Store.Cluster())
	}
	return nil
}

// Servers returns the status of the cluster's servers, by node name.
func (c *Cluster) Servers(ctx context.Context) (map[string]resource.ServerStatus, error) {
	project, err := c.LogIn(ctx)
	if err != nil {
		return nil, err
	}
	return project.Compute.Statuses(ctx, resource.OwnerOf(c.Store.Cluster()))
}

// Console returns the end of a server's console log.
func (c *Cluster) Console(ctx context.Context, serverID string) (string, error) {
	project, err := c.LogIn(ctx)
	if err != nil {
		return "", err
	}
	return project.Compute.Console(ctx, serverID)
}

// Scrubber is secrets.Scrubber with the secrets of this cluster's login added.
func (c *Cluster) Scrubber() (*redact.Scrubber, error) {
	var ofLogin []string
	if project := c.loggedIn(); project != nil {
		ofLogin = project.Cloud.Secrets()
	}
	return secrets.Scrubber(c.Env, c.Store, ofLogin...)
}
