// Package pause implements `kcl agent pause` and `kcl agent resume`. They take no lock, since the agent may be holding it.
package pause

import (
	"context"
	"fmt"
	"os"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/kube/kubeapi"
)

// waitLimit is how long Pause waits for a resize that is under way.
const waitLimit = 20 * time.Minute

// Pause holds the cluster's agent, and returns once that runs no operation.
func Pause(ctx context.Context, c *existing.Cluster) error {
	api, err := connect(c)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // The name is only shown to people.
	by := fmt.Sprintf("%s at %s", host, c.Env.Time().UTC().Format(time.RFC3339))
	if err := kubeagent.SetPaused(ctx, api, by); err != nil {
		return unreachable(err)
	}
	for deadline, told := time.Now().Add(waitLimit), ""; ; {
		switch status, err := kubeagent.ReadStatus(ctx, api, c.Env.Time()); {
		case err != nil:
			return unreachable(err)
		case status.PausedBy == "":
			return failure.New(failure.Failed, "someone has resumed the agent meanwhile").WithFix("Coordinate with your colleagues, and run the same command again.")
		case !status.Leading || status.HeldBy == status.PausedBy:
			return nil
		case time.Now().After(deadline):
			return failure.New(failure.Failed, "the agent will start no new operation, but is still %s", status).WithFix("Run the same command again to wait longer.")
		case status.Activity != told && status.Activity != "":
			told = status.Activity
			c.Env.Notef("Waiting for the agent, which is %s.", told)
		}
		if err := backoff.Sleep(ctx, time.Second); err != nil {
			return fmt.Errorf("the agent will start no new operation; wait for it to be idle: %w", err)
		}
	}
}

// Resume lets the cluster's agent work again.
func Resume(ctx context.Context, c *existing.Cluster) error {
	api, err := connect(c)
	if err != nil {
		return err
	}
	if err := kubeagent.SetPaused(ctx, api, ""); err != nil {
		return unreachable(err)
	}
	return nil
}

func connect(c *existing.Cluster) (*kubeapi.Client, error) {
	if record := c.Store.Cluster(); !record.Spec.HasAgent() {
		return nil, failure.Refuse("A cluster gets an agent when its cluster file has `autoRepair: true`, or a pool with `autoscale`.", "cluster %s has no agent", record.Name)
	}
	if !c.Clients.HasAPI() {
		return nil, c.Clients.NotCreatedYet("agent")
	}
	return c.Clients.Kubernetes.EndpointAPI()
}

func unreachable(err error) error {
	return failure.New(failure.Failed, "could not notify the agent: %w", err).WithFix("See `kcl status`. An agent does nothing while the Kubernetes API is down.")
}
