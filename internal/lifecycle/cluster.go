package lifecycle

import (
	"context"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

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
	// Verified is true once a create has run to its end.
	Verified bool `json:"verified"`
	// Gone is true once a command has seen that the cloud holds nothing of the cluster.
	Gone bool `json:"gone,omitempty"`
}

func summarize(c state.Cluster) Summary {
	_, version := c.Spec.Release()
	return Summary{
		Name: c.Name, ID: c.ID, Cloud: c.Cloud.Entry, Project: c.Cloud.ProjectName, Region: c.Cloud.Region,
		Engine: c.Spec.Engine, Version: version, Nodes: len(c.Nodes().Members), Created: c.Created, Verified: c.Verified != "",
	}
}

// EngineName is the engine as a column's heading or a sentence has it.
func (s Summary) EngineName() string {
	if s.Engine == spec.EngineSwarm {
		return "Swarm"
	}
	return "Kubernetes"
}

// List returns the clusters that have state here, also when some cannot be read.
func List(env Env) ([]Summary, error) {
	stores, err := env.Home.List("")
	summaries := []Summary{}
	for _, store := range stores {
		summary := summarize(store.Cluster())
		summary.Gone = store.SeenGone()
		summaries = append(summaries, summary)
	}
	return summaries, err
}

// Cluster is an existing cluster, opened for reading. It takes no lock and
// changes nothing, and it needs the cloud's API only for what only that knows.
type Cluster struct {
	*fleet
	env Env

	mu   sync.Mutex
	site *site
	// rejected is kept, since repeating a wrong password can lock the account.
	rejected error
}

// Open finds the one cluster that has state here and fits the environment's selectors, the name or ID
// if that is not empty, and the server names among the nodes.
func Open(env Env, nameOrID string, nodes ...string) (*Cluster, error) {
	selected, err := env.selecting(Selector{Source: "the command line", Value: nameOrID}).selecting(selectorsOfNodes(nodes)...).resolve()
	if err != nil {
		return nil, err
	}
	if selected.store == nil {
		return nil, env.noState(selected)
	}
	env.logSelected(selected.store.Cluster().Name, selected.store.Cluster().ID)
	if err := selected.store.CheckKeys(); err != nil {
		return nil, err
	}
	connections, err := newFleet(selected.store, env)
	return &Cluster{fleet: connections, env: env}, err
}

// cloud logs in to the cluster's project and region.
func (c *Cluster) cloud(ctx context.Context) (*site, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.site != nil || c.rejected != nil {
		return c.site, c.rejected
	}
	place := c.store.Cluster().Cloud
	env := c.env.at(place)
	config, entry, err := env.entry("", nil)
	if err != nil {
		return nil, err
	}
	site, err := env.connect(ctx, config, entry)
	if failure.Is(err, failure.BadInput) {
		c.rejected = err
	}
	if err != nil {
		return nil, err
	}
	if !site.binding.Same(place) {
		return nil, failure.New(failure.Refused, "the cluster is on cloud %s, and that entry now leads to %s", place, site.binding).
			WithFix("%s", wayBack(place, site.binding))
	}
	site.Track(c.store)
	c.site = site
	return site, nil
}

// AskNow asks for whatever a login needs, and for nothing later, when a screen
// has the terminal. A login that fails shows in the status.
func (c *Cluster) AskNow(ctx context.Context) error {
	_, _ = c.cloud(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.env.AskPassword, c.env.Tell = nil, nil
	return ctx.Err()
}
