package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"strings"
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
		summaries = append(summaries, summarize(store.Cluster()))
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

// Open finds a cluster by name or ID. With neither, a server's name among the
// nodes may tell, or KCL_CLUSTER, or being the only cluster.
func Open(env Env, nameOrID string, nodes ...string) (*Cluster, error) {
	all, unreadable := env.Home.List("")
	for _, n := range nodes {
		if i := strings.LastIndex(n, "-node-"); i > 0 {
			nameOrID = cmp.Or(nameOrID, n[:i])
		}
	}
	nameOrID = cmp.Or(nameOrID, env.Getenv("KCL_CLUSTER"))
	found := filter(all, func(c state.Cluster) bool {
		return slices.Contains([]string{"", c.Name, c.ID}, nameOrID) &&
			slices.Contains([]string{"", c.Cloud.Entry}, env.Cloud) && slices.Contains([]string{"", c.Cloud.Region}, env.Region)
	})
	if here := filter(found, func(c state.Cluster) bool { return c.Cloud.Entry == env.Getenv("OS_CLOUD") }); len(here) > 0 {
		found = here
	}
	// An unreadable cluster may be the one that is meant.
	if unreadable != nil && (len(found) == 0 || nameOrID == "") {
		return nil, unreadable
	}
	if len(found) != 1 {
		return nil, noSingleCluster(all, found, nameOrID)
	}
	connections, err := newFleet(found[0], env)
	return &Cluster{fleet: connections, env: env}, err
}

func filter(stores []*state.Store, keep func(state.Cluster) bool) []*state.Store {
	return slices.DeleteFunc(slices.Clone(stores), func(s *state.Store) bool { return !keep(s.Cluster()) })
}

func noSingleCluster(all, found []*state.Store, wanted string) error {
	describe := func(stores []*state.Store) (names, places []string) {
		for _, s := range stores {
			c := s.Cluster()
			names, places = append(names, c.Name), append(places, c.Name+" (ID "+c.ID+", on "+c.Cloud.Entry+", "+c.Cloud.Region+")")
		}
		return names, places
	}
	names, places := describe(all)
	switch {
	case len(all) == 0:
		return failure.New(failure.BadInput, "there is no cluster here").WithFix("Make one with `kcl create -f FILE`, or check KCL_HOME.")
	case len(found) > 1:
		_, places = describe(found)
		return failure.New(failure.BadInput, "several clusters could be meant").
			WithFix("Pass -c with the name or ID of one of: %s.", strings.Join(places, ", "))
	case wanted != "" && !slices.Contains(names, wanted):
		return failure.New(failure.BadInput, "there is no cluster %q here", wanted).WithFix("%s", spec.Suggest(wanted, names))
	}
	return failure.New(failure.Refused, "no such cluster is on the chosen cloud and region").
		WithFix("Leave out --os-cloud and --os-region-name. The clusters are: %s.", strings.Join(places, ", "))
}

// cloud logs in where the cluster was made, whatever cloud is selected now.
func (c *Cluster) cloud(ctx context.Context) (*site, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.site != nil || c.rejected != nil {
		return c.site, c.rejected
	}
	env, place := c.env, c.store.Cluster().Cloud
	env.Cloud, env.Region = place.Entry, place.Region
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
