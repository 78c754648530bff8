// Package lifecycle holds the operations on a cluster. Each is a graph of steps
// from the packages below, which meet only here.
package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"example.com/kcl/internal/cloud"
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

	// fileCloud is the entry that a cluster file chooses.
	fileCloud Selector
}

func (e Env) now() time.Time {
	if e.Now == nil {
		return time.Now()
	}
	return e.Now()
}

// entry picks the clouds.yaml entry. With none chosen, a cluster that exists in
// just one place is looked for there.
func (e Env) entry(fromFile string, known []*state.Store) (*cloud.Config, *cloud.Entry, error) {
	name, region := cmp.Or(e.Cloud, fromFile, e.chosenCloud().Value), e.chosenRegion().Value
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
	e.equip(entry)
	return config, entry, nil
}

// equip gives an entry its ways to a person, and the logins made before.
func (e Env) equip(entry *cloud.Entry) {
	entry.AskPassword, entry.Tell, entry.Keyring = e.AskPassword, e.Tell, e.Logins
}

// NewKeyring returns an empty keyring that caches tokens in the state's folder.
func NewKeyring(home state.Home) *cloud.Keyring { return &cloud.Keyring{Cache: tokenCache(home)} }

func tokenCache(home state.Home) *cloud.TokenCache {
	return &cloud.TokenCache{Dir: filepath.Join(string(home), "tokens"), Write: state.WriteAtomic}
}

// site is a project that kcl has logged in to.
type site struct {
	*resource.Inventory
	session     *cloud.Session
	binding     state.Binding
	credentials credential.Manager
}

func (e Env) connect(ctx context.Context, config *cloud.Config, entry *cloud.Entry) (*site, error) {
	session, err := entry.Connect(ctx, e.Log)
	if err != nil {
		return nil, err
	}
	return &site{
		Inventory: resource.NewInventory(session),
		session:   session,
		binding: state.Binding{
			AuthURL: session.AuthURL(), ProjectID: session.Project.ID, Region: session.Region,
			Entry: entry.Name, ProjectName: session.Project.Name,
		},
		credentials: credential.Manager{Session: session, Login: func(ctx context.Context, name string) (*cloud.Login, error) {
			other, err := config.Entry(name, "")
			if err != nil {
				return nil, err
			}
			e.equip(other)
			return other.Login(ctx, e.Log)
		}},
	}, nil
}

// wayBack says how to get from the selected cloud to the one that a cluster is on.
func wayBack(place, selected state.Binding) string {
	switch {
	case place.Entry != selected.Entry:
		return fmt.Sprintf("Pass `--os-cloud %s`.", place.Entry)
	case place.Region != selected.Region:
		return fmt.Sprintf("Pass `--os-region-name %s`.", place.Region)
	}
	return fmt.Sprintf("The entry %s has changed. Give it back the auth_url %s and the project %s.", place.Entry, place.AuthURL, place.ProjectID)
}

// logIn connects to the entry that the flags and the environment choose.
func (e Env) logIn(ctx context.Context) (*site, error) {
	config, entry, err := e.entry("", nil)
	if err != nil {
		return nil, err
	}
	return e.connect(ctx, config, entry)
}
