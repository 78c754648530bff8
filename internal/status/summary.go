package status

import (
	"time"

	"example.com/kcl/internal/session"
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

func Summarize(c state.Cluster) Summary {
	_, version := c.Spec.Release()
	return Summary{
		Name: c.Name, ID: c.ID, Cloud: c.Cloud.Entry, Project: c.Cloud.ProjectName, Region: c.Cloud.Region,
		Engine: c.Spec.Engine, Version: version, Nodes: len(c.Nodes().Members), Created: c.Created, Verified: c.IsCreated(),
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
func List(env session.Env) ([]Summary, error) {
	stores, err := env.Home.List("")
	summaries := []Summary{}
	for _, store := range stores {
		summary := Summarize(store.Cluster())
		summary.Gone = store.SeenGone()
		summaries = append(summaries, summary)
	}
	return summaries, err
}
