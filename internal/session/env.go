// Package session holds the environment that a command runs in. It decides which cluster and which cloud the user means,
// and logs in to that cloud.
package session

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/executable"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

// Env is everything that a command takes from its process, its flags and its user.
type Env struct {
	Home   state.Home
	Getenv func(string) string
	Log    *slog.Logger
	// Cloud and Region are from the command line, and override OS_CLOUD and OS_REGION_NAME.
	Cloud, Region string
	// Selectors say which cluster is meant. They must all agree.
	Selectors []Selector
	// AskPassword is nil when there is nobody to ask.
	AskPassword func(prompt string) (string, error)
	// Tell shows an instruction that a login waits for the user to follow. It is nil when nobody can see it.
	Tell func(message string)
	// Note, if set, tells the user of a problem that does not stop the command.
	Note func(message string)
	// Logins, if set, lets everything in this environment share one login to each cloud.
	Logins *cloud.Keyring
	// Now, if set, replaces the system clock in checks of certificates and of the nodes' clocks.
	Now func() time.Time
	// NewSigningKey, if set, replaces pki.NewSigningKey, which takes most of the CPU time of a create.
	NewSigningKey func() (pki.Pair, error)
	// Transport, if set, carries every request to the cloud in place of the network.
	Transport http.RoundTripper
	// Executable, if set, replaces executable.Own.
	Executable func(context.Context) (executable.File, error)
	// Agent is the zero value unless this process is a cluster's agent.
	Agent AgentEnv
	// Drivers is the zero value outside tests.
	Drivers connect.Drivers

	// fileCloud is the clouds.yaml entry that a cluster file chooses.
	fileCloud Selector
}

// AgentEnv is how the view from a control-plane node differs from an operator's.
type AgentEnv struct {
	// Node is the name of that node.
	Node string
	// AuthURL is the address by which the state knows Keystone. The node may reach it at another.
	AuthURL string
}

// Time returns the current time.
func (e Env) Time() time.Time {
	if e.Now == nil {
		return time.Now()
	}
	return e.Now()
}

// Notef formats a message for Note.
func (e Env) Notef(format string, args ...any) {
	if e.Note != nil {
		e.Note(fmt.Sprintf(format, args...))
	}
}

// Clients returns clients for all of a cluster's nodes. They connect on first use.
func (e Env) Clients(store *state.Store) *connect.Clients {
	all := inventory.Nodes(store)
	return e.ClientsOf(store, all, all)
}

// ClientsOf returns clients that work on the chosen nodes, and can reach all.
func (e Env) ClientsOf(store *state.Store, all, chosen []inventory.Node) *connect.Clients {
	return connect.New(store, all, chosen, connect.Options{Getenv: e.Getenv, Log: e.Log, Drivers: e.Drivers, From: e.Agent.Node})
}
