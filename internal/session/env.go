package session

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"time"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// Env is the world that an operation runs in.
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
	// Tell shows a line that a login waits on. It is nil when nobody can see it.
	Tell func(message string)
	// Note, if set, tells the user of trouble that stops nothing.
	Note func(message string)
	// Logins, if set, are shared by all that is done in this environment.
	Logins *cloud.Keyring
	// Now is the clock that nodes' clocks and certificates are held to. Nil means the system's.
	Now func() time.Time

	// Transport, if set, carries every request to the cloud in place of the network.
	Transport http.RoundTripper
	// Drivers is the zero value outside tests.
	Drivers connect.Drivers

	// fileCloud is the entry that a cluster file chooses.
	fileCloud Selector
}

func (e Env) Time() time.Time {
	if e.Now == nil {
		return time.Now()
	}
	return e.Now()
}

// Entry picks the clouds.yaml entry. With none chosen, a cluster that exists in
// just one place is looked for there.
func (e Env) Entry(fromFile string, known []*state.Store) (*cloud.Config, *cloud.Entry, error) {
	name, region := cmp.Or(e.Cloud, fromFile, e.ChosenCloud().Value), e.ChosenRegion().Value
	if len(known) == 1 {
		if place := known[0].Cluster().Cloud; name == "" || name == place.Entry {
			name, region = place.Entry, cmp.Or(region, place.Region)
		}
	}
	config, err := cloud.LoadConfig(e.Getenv)
	if err != nil {
		return nil, nil, err
	}
	entry, err := config.Entry(name, region)
	if err != nil {
		return nil, nil, err
	}
	e.Equip(entry)
	return config, entry, nil
}

// Equip gives an entry its ways to a person, and the logins made before.
func (e Env) Equip(entry *cloud.Entry) {
	entry.AskPassword, entry.Tell, entry.Keyring, entry.Transport = e.AskPassword, e.Tell, e.Logins, e.Transport
}

// NewKeyring returns an empty keyring that caches tokens in the state's folder.
func NewKeyring(home state.Home) *cloud.Keyring { return &cloud.Keyring{Cache: TokenCache(home)} }

func TokenCache(home state.Home) *cloud.TokenCache {
	return &cloud.TokenCache{Dir: filepath.Join(string(home), "tokens"), Write: state.WriteAtomic}
}

// Project is a project that kcl has logged in to.
type Project struct {
	*resource.Inventory
	Cloud       *cloud.Session
	Binding     state.Binding
	Credentials credential.Manager
}

func (e Env) Connect(ctx context.Context, config *cloud.Config, entry *cloud.Entry) (*Project, error) {
	session, err := entry.Connect(ctx, e.Log)
	if err != nil {
		return nil, err
	}
	return &Project{
		Inventory: resource.NewInventory(session),
		Cloud:     session,
		Binding: state.Binding{
			AuthURL: session.AuthURL(), ProjectID: session.Project.ID, Region: session.Region,
			Entry: entry.Name, ProjectName: session.Project.Name,
		},
		Credentials: credential.Manager{Session: session, Login: func(ctx context.Context, name string) (*cloud.Login, error) {
			other, err := config.Entry(name, "")
			if err != nil {
				return nil, err
			}
			e.Equip(other)
			return other.Login(ctx, e.Log)
		}},
	}, nil
}

// WayBack says how to get from the selected cloud to the one that a cluster is on.
func WayBack(place, selected state.Binding) string {
	switch {
	case place.Entry != selected.Entry:
		return fmt.Sprintf("Pass `--os-cloud %s`.", place.Entry)
	case place.Region != selected.Region:
		return fmt.Sprintf("Pass `--os-region-name %s`.", place.Region)
	}
	return fmt.Sprintf("The entry %s has changed. Give it back the auth_url %s and the project %s.", place.Entry, place.AuthURL, place.ProjectID)
}

// LogIn connects to the entry that the flags and the environment choose.
func (e Env) LogIn(ctx context.Context) (*Project, error) {
	config, entry, err := e.Entry("", nil)
	if err != nil {
		return nil, err
	}
	return e.Connect(ctx, config, entry)
}

// Clients prepares the connections to all of a cluster's nodes.
func (e Env) Clients(store *state.Store) (*connect.Clients, error) {
	all, err := inventory.Nodes(store)
	if err != nil {
		return nil, err
	}
	return e.ClientsOf(store, all, all)
}

// ClientsOf prepares connections that work on the chosen nodes, and can reach all.
func (e Env) ClientsOf(store *state.Store, all, chosen []inventory.Node) (*connect.Clients, error) {
	return connect.New(store, all, chosen, connect.Options{Getenv: e.Getenv, Log: e.Log, Drivers: e.Drivers})
}

func (e Env) Notef(format string, args ...any) {
	if e.Note != nil {
		e.Note(fmt.Sprintf(format, args...))
	}
}
