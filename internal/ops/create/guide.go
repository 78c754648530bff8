package create

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/openssh"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

// Guide looks up what the user needs to know to describe a new cluster. It changes nothing, and is not safe for concurrent use.
type Guide struct {
	env       session.Env
	until     string
	passwords *passwords
	// entry is the clouds.yaml entry of the last Offer.
	entry *cloud.Entry
}

// NewGuide makes no request. until names the last phase of the create that will follow.
func NewGuide(env session.Env, until string) (*Guide, error) {
	g := &Guide{env: env, until: until, passwords: &passwords{typed: map[string]string{}}}
	g.env.AskPassword, g.env.Tell = g.passwords.lookUp, nil
	// The name that the user types overrides the variable, as the cloud that they pick overrides OS_CLOUD.
	g.env.Selectors = slices.DeleteFunc(slices.Clone(env.Selectors), func(s session.Selector) bool { return s.Source == session.ClusterVariable })
	_, err := preflight.Options{Until: until}.Phases()
	return g, err
}

// GivePassword answers a PasswordError.
func (g *Guide) GivePassword(prompt, password string) {
	g.passwords.typed[prompt], g.passwords.untried = password, prompt
}

// Env returns the environment for creating in that place, with the typed passwords.
func (g *Guide) Env(place Place) session.Env {
	env := g.env
	env.Cloud, env.Region = place.Cloud, cmp.Or(place.Region, env.Region)
	return env
}

// Place is a clouds.yaml entry and one of its regions. An empty region means the entry's default.
type Place struct{ Cloud, Region string }

// CloudEntry describes an entry of clouds.yaml.
type CloudEntry struct {
	Name, Host, Project string
	Preferred           bool
}

// Clouds lists the entries, or the one that the command line names. With no clouds.yaml it lists none.
func (g *Guide) Clouds() (entries []CloudEntry, err error) {
	config, err := cloud.LoadConfig(g.env.Getenv)
	if err != nil {
		return nil, err
	}
	names, preferred := config.Names(), config.Preferred()
	if g.env.Cloud != "" && len(names) > 0 {
		if _, err := config.Entry(g.env.Cloud, g.env.Region); err != nil {
			return nil, err
		}
		names = []string{g.env.Cloud}
	}
	for _, name := range names {
		listed := CloudEntry{Name: name, Preferred: name == preferred}
		if entry, err := config.Entry(name, ""); err == nil {
			listed.Host, listed.Project = entry.Summary()
		}
		entries = append(entries, listed)
	}
	return entries, nil
}

// Regions lists a cloud's regions, the default first, or the one that the command line names.
func (g *Guide) Regions(ctx context.Context, name string) ([]string, error) {
	if g.env.Region != "" {
		return []string{g.env.Region}, nil
	}
	config, err := cloud.LoadConfig(g.env.Getenv)
	if err != nil {
		return nil, err
	}
	entry, err := config.Entry(name, "")
	if err != nil {
		return nil, err
	}
	g.env.ConfigureEntry(entry)
	regions, err := entry.Regions(ctx, g.env.Log)
	if i := slices.Index(regions, cmp.Or(g.env.Getenv("OS_REGION_NAME"), entry.Region())); i > 0 {
		regions = slices.Concat(regions[i:i+1], regions[:i], regions[i+1:])
	}
	return regions, g.passwords.afterLogin(err)
}

// Offer is what one project has for a new cluster.
type Offer struct {
	choose.Offer
	// Where names the cloud, project and region, for people.
	Where string
	// Defaults are kcl's, overridden by the site's.
	Defaults *spec.Cluster
	// Taken lists the clusters of this project, and Elsewhere the others whose state is here.
	Taken, Elsewhere []string
	Quotas           []resource.Quota
	// SSHKeys are the user's own public keys.
	SSHKeys []openssh.UserPublicKey
	// Time is when the offer was read. It decides which releases have reached their end of life.
	Time time.Time
}

// Offer logs in and lists what the project has. Check and Review then apply to that place.
func (g *Guide) Offer(ctx context.Context, place Place) (o Offer, err error) {
	env := g.Env(place)
	project, err := env.LogIn(ctx)
	if err = g.passwords.afterLogin(err); err != nil {
		return o, err
	}
	g.entry = project.Cloud.Entry
	blank, err := preflight.ResolveAnswers(g.env, preflight.Answers{}, g.entry)
	if err != nil {
		return o, err
	}
	o.Where, o.Defaults = g.entry.Name+" · "+project.Binding.ProjectName+" · "+project.Binding.Region, blank.Defaults
	if o.Offer, err = choose.ReadOffer(ctx, project.Inventory, o.Defaults.Image); err != nil {
		return o, err
	}
	if o.Taken, err = project.ClusterNames(ctx); err != nil {
		return o, err
	}
	known, _ := env.Home.List("") // If the state of a cluster of the same name is unreadable, Review reports that.
	for _, store := range known {
		if record := store.Cluster(); record.Cloud.Same(project.Binding) {
			o.Taken = append(o.Taken, record.Name)
		} else {
			o.Elsewhere = append(o.Elsewhere, record.Name)
		}
	}
	o.SSHKeys, o.Time = openssh.UserPublicKeys(env.Getenv), env.Time()
	o.Quotas = project.Quotas(ctx, true)
	return o, ctx.Err()
}

// Check returns the first mistake in the answers so far. It makes no request.
func (g *Guide) Check(a preflight.Answers) error {
	_, err := preflight.ResolveAnswers(g.env, a, g.entry)
	if problems := (clusterfile.Problems{}); errors.As(err, &problems) {
		return failure.New(failure.BadInput, "%s", problems[0].Cause).WithFix("%s", problems[0].Fix)
	}
	return err
}

// Review is what a create would do and use.
type Review struct {
	Plan   plan.Plan
	Quotas []resource.Quota
}

// Review plans the create. It accepts a cluster that exceeds a quota, so that the review can show by how much.
func (g *Guide) Review(ctx context.Context, place Place, a preflight.Answers) (Review, error) {
	doc, err := a.Document()
	if err != nil {
		return Review{}, err
	}
	op, checked, err := PlanFile(ctx, g.Env(place), doc, preflight.Options{Until: g.until, DryRun: true, OverQuota: true})
	if err = g.passwords.afterLogin(err); err != nil {
		return Review{}, err
	}
	defer op.Close()
	// Server groups are left out while they fit, since a cluster can do without them.
	quotas := slices.DeleteFunc(checked.Quotas, func(q resource.Quota) bool {
		return !q.Short() && (q.Name == resource.QuotaServerGroups || q.Name == resource.QuotaMembers)
	})
	return Review{Plan: op.Plan, Quotas: quotas}, ctx.Err()
}

// Needs returns the offer's quotas with what the answers so far would take of them.
func (g *Guide) Needs(o Offer, a preflight.Answers) ([]resource.Quota, error) {
	resolved, err := preflight.ResolveAnswers(g.env, a, g.entry)
	if err != nil {
		return nil, err
	}
	return infra.LayoutOf(resolved.Cluster, o.Estimate(resolved.Cluster)).Needs(o.Quotas, nil), nil
}

// PasswordError asks for a password or passcode. After Guide.GivePassword, the call that returned it can be repeated.
// Asking between calls keeps the time that the user takes out of every deadline.
type PasswordError struct {
	Prompt string
	// Rejected is set if the cloud refused the last one.
	Rejected bool
}

func (e *PasswordError) Error() string { return "a password is needed" }

// passwords keeps what was typed, only in memory, by the prompt that it answers.
type passwords struct {
	typed map[string]string
	// untried is the prompt of a password that has not been seen to work.
	untried string
	// used lists the prompts that were answered during the current call.
	used []string
}

func (p *passwords) lookUp(prompt string) (string, error) {
	if password, ok := p.typed[prompt]; ok {
		p.used = append(p.used, prompt)
		return password, nil
	}
	return "", &PasswordError{Prompt: prompt}
}

// afterLogin takes the error of a call that logged in, and turns a rejected password into a request to type it again.
// Keystone does not say whether the password or the passcode was wrong, so both are forgotten.
func (p *passwords) afterLogin(err error) error {
	used := p.used
	p.used = nil
	switch {
	case err == nil:
		p.untried = ""
	case len(used) > 0 && cloud.Rejected(err):
		for _, prompt := range used {
			delete(p.typed, prompt)
		}
		err, p.untried = &PasswordError{Prompt: used[0], Rejected: p.untried != ""}, ""
	}
	return err
}
