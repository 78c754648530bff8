// Package power plans `kcl stop` and `kcl start`, which shut a whole cluster down and bring it back.
package power

import (
	"context"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/provision/resource"
)

// powerTimeout allows for shelving, which copies a server's disk to Glance or from it.
const powerTimeout = time.Hour

// switchboard builds the steps that change the power state of a cluster's servers.
type switchboard struct {
	compute resource.Compute
	owner   resource.Owner
}

// server returns a check that decides on a node's server once Nova has no task for it. A server that is gone needs nothing.
func (s switchboard) server(name string, decide func(resource.ServerStatus) (engine.Verdict, error)) engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		all, err := s.compute.Poll(ctx, s.owner)
		switch server, listed := all[name]; {
		case err != nil || !listed:
			return engine.Done("it has no server"), err
		case server.Busy:
			return engine.Wait("Nova to finish its task on the server, which is %s", server.Status), nil
		default:
			return decide(server)
		}
	})
}

// marked checks whether a server is marked as stopped on purpose. One that is neither active nor shut off cannot be changed.
func (s switchboard) marked(name string, stopped bool) engine.Check {
	summary := map[bool]string{true: "mark the server as intentionally stopped", false: "remove the server's stopped marker"}[stopped]
	return s.server(name, func(server resource.ServerStatus) (engine.Verdict, error) {
		if server.Stopped == stopped || server.Status != "ACTIVE" && server.Status != "SHUTOFF" {
			return engine.Done(""), nil
		}
		return engine.Change(summary, func(ctx context.Context) error { return s.compute.MarkStopped(ctx, server.ID, stopped) }), nil
	})
}

// off checks that a server is shut off, or with shelve that it is shelved.
func (s switchboard) off(name string, shelve bool) engine.Check {
	summary, asked := map[bool]string{true: "shelve the server", false: "shut the server down"}[shelve], false
	return s.server(name, func(server resource.ServerStatus) (engine.Verdict, error) {
		switch {
		case resource.IsShelved(server.Status), server.Status == "SHUTOFF" && !shelve, server.Status == "ERROR" && !asked:
			return engine.Done(server.Status), nil
		case asked:
			return engine.Verdict{}, undone(summary, server)
		}
		return engine.Change(summary, func(ctx context.Context) error { return s.compute.Stop(ctx, server.ID, shelve) }).Then(func() { asked = true }), nil
	})
}

// on checks that a server is on, and is not marked as stopped.
func (s switchboard) on(name string) engine.Check {
	const summary = "start the server"
	asked := false
	return engine.Sequence(s.server(name, func(server resource.ServerStatus) (engine.Verdict, error) {
		switch {
		case asked && server.Status != "ACTIVE":
			return engine.Verdict{}, undone(summary, server)
		case !resource.IsOff(server.Status):
			return engine.Done(server.Status), nil
		}
		return engine.Change(summary, func(ctx context.Context) error { return s.compute.Start(ctx, server.ID, server.Status) }).Then(func() { asked = true }), nil
	}), s.marked(name, false))
}

// undone is the error for a request that Nova accepted and did not carry out, as when no host has room for a shelved server.
func undone(summary string, server resource.ServerStatus) error {
	return failure.New(failure.Failed, "Nova accepted the request to %s, and has left it %s", summary, server.Status).
		WithFix("`openstack server event list %s` shows the failed action. Run the same command again after you fix the cause.", server.ID)
}

// steps returns a step for each of the named nodes.
func steps(kind, title string, names []string, check func(name string) engine.Check) (all []engine.Step) {
	for _, name := range names {
		all = append(all, engine.Step{ID: kind + "/" + name, Title: title, Node: name, Timeout: powerTimeout, Check: check(name), Fix: "Run the same command again."})
	}
	return all
}

// byRole names a cluster's control-plane nodes and its workers.
func byRole(nodes []inventory.Node) (controlPlane, workers []string) {
	return inventory.Names(inventory.Where(nodes, func(n inventory.Node) bool { return n.ControlPlane })), inventory.Names(inventory.Where(nodes, maintenance.IsWorker))
}
