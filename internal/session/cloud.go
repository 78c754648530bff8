package session

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// Project is an OpenStack project, in one region, that kcl has logged in to.
type Project struct {
	*resource.Inventory
	Cloud       *cloud.Session
	Binding     state.Binding
	Credentials credential.Manager
}

// ClusterLock returns the lock of one of the project's clusters. It makes no request.
func (p *Project) ClusterLock(owner resource.Owner) clusterlock.Lock {
	return clusterlock.New(p.Inventory, owner)
}

// LogIn connects to the clouds.yaml entry that Entry picks.
func (e Env) LogIn(ctx context.Context, known ...*state.Store) (*Project, error) {
	config, entry, err := e.Entry("", known)
	if err != nil {
		return nil, err
	}
	return e.Connect(ctx, config, entry)
}

// Entry picks the clouds.yaml entry. --os-cloud comes first, then preferred, then a cluster file's cloud and OS_CLOUD. If
// just one cluster is known, its entry and region are the defaults.
func (e Env) Entry(preferred string, known []*state.Store) (*cloud.Config, *cloud.Entry, error) {
	name, region := cmp.Or(e.Cloud, preferred, e.ChosenCloud().Value), e.ChosenRegion().Value
	if len(known) == 1 {
		if binding := known[0].Cluster().Cloud; name == "" || name == binding.Entry {
			name, region = binding.Entry, cmp.Or(region, binding.Region)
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
	e.ConfigureEntry(entry)
	return config, entry, nil
}

// ConfigureEntry gives an entry the environment's prompts, shared logins and transport.
func (e Env) ConfigureEntry(entry *cloud.Entry) {
	entry.AskPassword, entry.Tell, entry.Keyring, entry.Transport = e.AskPassword, e.Tell, e.Logins, e.Transport
}

// Connect logs in with an entry. The config has the other entries that a cluster's cloud credential may come from.
func (e Env) Connect(ctx context.Context, config *cloud.Config, entry *cloud.Entry) (*Project, error) {
	session, err := entry.Connect(ctx, e.Log)
	if err != nil {
		return nil, err
	}
	return &Project{
		Inventory: resource.NewInventory(session),
		Cloud:     session,
		Binding: state.Binding{
			AuthURL: cmp.Or(e.Agent.AuthURL, session.AuthURL()), ProjectID: session.Project.ID, Region: session.Region,
			Entry: entry.Name, ProjectName: session.Project.Name,
		},
		Credentials: credential.Manager{Session: session, Login: func(ctx context.Context, name string) (*cloud.Login, error) {
			other, err := config.Entry(name, "")
			if err != nil {
				return nil, err
			}
			e.ConfigureEntry(other)
			return other.Login(ctx, e.Log)
		}},
	}, nil
}

// NewKeyring returns an empty keyring that uses the TokenCache.
func NewKeyring(home state.Home) *cloud.Keyring { return &cloud.Keyring{Cache: TokenCache(home)} }

// TokenCache returns the cache of Keystone tokens in kcl's home directory.
func TokenCache(home state.Home) *cloud.TokenCache {
	return &cloud.TokenCache{Dir: filepath.Join(string(home), "tokens"), Write: state.WriteAtomic}
}

// ChosenCloud returns the clouds.yaml entry that the user chose. Its value is empty if they chose none.
func (e Env) ChosenCloud() Selector {
	if e.Cloud != "" {
		return Selector{Source: "--os-cloud", Value: e.Cloud}
	}
	return cmp.Or(e.fileCloud, Selector{Source: "OS_CLOUD", Value: strings.TrimSpace(e.Getenv("OS_CLOUD"))})
}

// ChosenRegion returns the region that the user chose. Its value is empty if they chose none.
func (e Env) ChosenRegion() Selector {
	if e.Region != "" {
		return Selector{Source: "--os-region-name", Value: e.Region}
	}
	return Selector{Source: "OS_REGION_NAME", Value: strings.TrimSpace(e.Getenv("OS_REGION_NAME"))}
}

// AllowsBinding reports whether a cluster is on the chosen cloud and in the chosen region. It accepts the entry that the
// cluster was created with, and any other entry for the same project and region.
func (e Env) AllowsBinding(binding state.Binding) bool {
	name, region := e.ChosenCloud().Value, e.ChosenRegion().Value
	if region != "" && !strings.EqualFold(region, binding.Region) {
		return false
	}
	if name == "" || name == binding.Entry {
		return true
	}
	_, entry, err := e.Entry("", nil)
	return err == nil && entry.LeadsTo(binding.AuthURL, binding.ProjectID, binding.ProjectName) &&
		strings.EqualFold(cmp.Or(entry.Region(), binding.Region), binding.Region)
}

// At returns the environment for logging in to a cluster's region, with the entry that the user chose or else the cluster's own.
func (e Env) At(binding state.Binding) Env {
	e.Cloud, e.Region = cmp.Or(e.ChosenCloud().Value, binding.Entry), binding.Region
	return e
}

// SwitchCloudAdvice tells the user how to switch from the selected cloud to the one that a cluster is on.
func SwitchCloudAdvice(binding, selected state.Binding) string {
	switch {
	case binding.Entry != selected.Entry:
		return fmt.Sprintf("Pass `--os-cloud %s`.", binding.Entry)
	case binding.Region != selected.Region:
		return fmt.Sprintf("Pass `--os-region-name %s`.", binding.Region)
	}
	return fmt.Sprintf("The entry %s has changed. Restore the auth_url %s and the project %s.", binding.Entry, binding.AuthURL, binding.ProjectID)
}

// withFileCloud makes a cluster file's cloud the chosen one, or checks that it agrees with the one that is chosen.
func (e Env) withFileCloud(cluster string, fromFile Selector) (Env, error) {
	chosen := e.ChosenCloud()
	if fromFile.Value == "" || fromFile.Value == chosen.Value {
		return e, nil
	}
	config, err := cloud.LoadConfig(e.Getenv)
	if err != nil {
		return e, err
	}
	defined := slices.Contains(config.Names(), fromFile.Value)
	// Each user names their own entries, so a colleague's file may name one that means nothing here. That shows when a
	// cluster's saved file names the entry, while no local state of that name is bound to it.
	known, _ := e.Home.List(cluster) // Resolve reports a state that cannot be read.
	isColleagues := !anyOf(known, func(c state.Cluster) bool { return c.Cloud.Entry == fromFile.Value }) &&
		anyOf(known, func(c state.Cluster) bool { return c.Spec.Cloud == fromFile.Value })
	switch {
	case isColleagues && (chosen.Value != "" || !defined), !defined && e.Cloud != "":
		return e, nil
	case chosen.Value == "" || !defined:
		e.fileCloud = fromFile
		return e, nil
	}
	first, err := config.Entry(chosen.Value, e.ChosenRegion().Value)
	if err != nil {
		return e, err
	}
	if second, err := config.Entry(fromFile.Value, e.ChosenRegion().Value); err == nil && first.SameProject(second) &&
		strings.EqualFold(cmp.Or(second.Region(), first.Region()), first.Region()) {
		return e, nil
	}
	return e, failure.New(failure.BadInput, "%s and %s select different clouds, and nothing was changed", chosen, fromFile).
		WithFix("Pass `--os-cloud %s`, or change or remove `cloud` in the file.", fromFile.Value)
}
