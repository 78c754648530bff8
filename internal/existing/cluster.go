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

// Cluster is an existing cluster, opened for reading. It takes no lock and
// changes nothing, and it needs the cloud's API only for what only that knows.
type Cluster struct {
	Store   *state.Store
	Clients *connect.Clients
	Env     session.Env

	mu   sync.Mutex
	Site *session.Project
	// rejected is kept, since repeating a wrong password can lock the account.
	rejected error
}

// Open finds the one cluster that has state here and fits the environment's selectors, the name or ID
// if that is not empty, and the server names among the nodes.
func Open(env session.Env, nameOrID string, nodes ...string) (*Cluster, error) {
	selected, err := env.Selecting(session.Selector{Source: "the command line", Value: nameOrID}).Selecting(session.SelectorsOfNodes(nodes)...).Resolve()
	if err != nil {
		return nil, err
	}
	if selected.Store == nil {
		return nil, env.NoState(selected)
	}
	env.LogSelected(selected.Store.Cluster().Name, selected.Store.Cluster().ID)
	if err := selected.Store.CheckKeys(); err != nil {
		return nil, err
	}
	connections, err := env.Clients(selected.Store)
	return &Cluster{Store: selected.Store, Clients: connections, Env: env}, err
}

// LogIn logs in to the cluster's project and region.
func (c *Cluster) LogIn(ctx context.Context) (*session.Project, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Site != nil || c.rejected != nil {
		return c.Site, c.rejected
	}
	place := c.Store.Cluster().Cloud
	env := c.Env.At(place)
	config, entry, err := env.Entry("", nil)
	if err != nil {
		return nil, err
	}
	site, err := env.Connect(ctx, config, entry)
	if failure.Is(err, failure.BadInput) {
		c.rejected = err
	}
	if err != nil {
		return nil, err
	}
	if !site.Binding.Same(place) {
		return nil, failure.New(failure.Refused, "the cluster is on cloud %s, and that entry now leads to %s", place, site.Binding).
			WithFix("%s", session.WayBack(place, site.Binding))
	}
	site.Track(c.Store)
	c.Site = site
	return site, nil
}

// AskNow asks for whatever a login needs, and for nothing later, when a screen
// has the terminal. A login that fails shows in the status.
func (c *Cluster) AskNow(ctx context.Context) error {
	_, _ = c.LogIn(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Env.AskPassword, c.Env.Tell = nil, nil
	return ctx.Err()
}

// Close ends the connections to the nodes.
func (c *Cluster) Close() error { return c.Clients.Close() }

// InvalidateCloud drops what the cloud has listed so far.
func (c *Cluster) InvalidateCloud() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Site != nil {
		c.Site.Invalidate()
	}
}

// Gone returns an error that wraps ErrGone if the cluster was gone when a command last asked the cloud. It makes no request.
func (c *Cluster) Gone() error {
	if c.Store.SeenGone() {
		return statesync.GoneError(c.Store.Cluster())
	}
	return nil
}

func (c *Cluster) Servers(ctx context.Context) (map[string]resource.ServerStatus, error) {
	site, err := c.LogIn(ctx)
	if err != nil {
		return nil, err
	}
	return site.Compute.Statuses(ctx, resource.OwnerOf(c.Store.Cluster()))
}

// Scrubber knows every secret that kcl does. An error means that it lacks those
// of clouds.yaml; it works all the same.
func (c *Cluster) Scrubber() (*redact.Scrubber, error) {
	known, err := secrets.OfLogin(c.Env.Getenv)
	known = append(known, c.Env.Logins.Secrets()...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Site != nil {
		known = append(known, c.Site.Cloud.Secrets()...)
	}
	return redact.New(append(known, secrets.Saved(c.Store)...)...), err
}

// With returns a view of the cluster that shares its login, and reaches the nodes through other clients.
func (c *Cluster) With(clients *connect.Clients) *Cluster {
	return &Cluster{Store: clients.Store, Clients: clients, Env: c.Env, Site: c.Site}
}
