package credential

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/domains"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/trusts"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func (id *Identity) loginForTrust(ctx context.Context, m Manager, wanted spec.Identity) (err error) {
	field, entry := "identity.trustee", wanted.Trustee
	if entry == "" {
		field, entry = "identity.trusteeAdmin", wanted.TrusteeAdmin
	}
	if id.other, err = m.Login(ctx, entry); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	if got, want := cloud.Host(id.other.AuthURL()), cloud.Host(m.Session.AuthURL()); got != want {
		return failure.Refuse("Name an entry for the same cloud.", "%s logs in at %s, and the cluster is at %s", field, got, want)
	}
	if wanted.Trustee == "" {
		id.domainID, err = findDomain(ctx, id.other, wanted.TrusteeDomain)
	}
	return err
}

func findDomain(ctx context.Context, admin *cloud.Login, nameOrID string) (string, error) {
	if admin.Domain.ID == nameOrID || admin.Domain.Name == nameOrID {
		return admin.Domain.ID, nil
	}
	all, err := resource.ListAll(ctx, domains.List(admin.Identity, nil), domains.ExtractDomains)
	if err != nil {
		return "", fmt.Errorf("find identity.trusteeDomain %q as %s: %w", nameOrID, admin.Entry.Name, err)
	}
	domain, err := resource.FindNamed("domain", nameOrID, all, func(d domains.Domain) state.Named { return state.Named{ID: d.ID, Name: d.Name} })
	return domain.ID, err
}

// trusteeCache holds the domain's user of that name or, with no name, all of them. It also holds, as the
// owner's, the trustees that kcl created for the saved credentials, even if an administrator has edited them.
func trusteeCache(admin *cloud.Login, domainID, name string, owner resource.Owner, saved ...state.Credential) *resource.Cache[users.User] {
	roles := map[string]string{}
	for _, c := range saved {
		// The state has a trustee's password only if kcl created that trustee.
		if c.TrusteeID != "" && c.Secret != "" {
			roles[c.TrusteeID] = credentialName(owner, c)
		}
	}
	return &resource.Cache[users.User]{
		Kind: resource.Kind{Name: "trustee", Service: resource.Keystone},
		List: func(ctx context.Context) ([]users.User, error) {
			list := func(name string) ([]users.User, error) {
				return resource.ListAll(ctx, users.List(admin.Identity, users.ListOpts{DomainID: domainID, Name: name}), users.ExtractUsers)
			}
			found, err := list(name)
			if err == nil && name != "" && len(found) == 0 && len(roles) > 0 {
				return list("")
			}
			return found, err
		},
		Label: func(u users.User) resource.Label {
			if role, recorded := roles[u.ID]; recorded {
				return resource.Label{ID: u.ID, Name: u.Name, Role: role, Owner: owner, Tracked: true}
			}
			return resource.Label{ID: u.ID, Name: u.Name, Role: u.Name, Owner: credentialOwner(u.Description)}
		},
		Remove: func(ctx context.Context, id string) error { return users.Delete(ctx, admin.Identity, id).Err },
	}
}

// trust has a description, which Keystone stores as an extra attribute and
// gophercloud's type leaves out.
type trust struct {
	ID          string `json:"id"`
	TrusteeID   string `json:"trustee_user_id"`
	Description string `json:"description"`
}

// trustCache counts a trust as the owner's if it has the owner tag, if the state holds its ID, or if kcl created its trustee for the owner.
func trustCache(s *cloud.Session, owner resource.Owner, ownTrustees []string, saved ...state.Credential) *resource.Cache[trust] {
	return &resource.Cache[trust]{
		Kind: resource.Kind{Name: "trust", Service: resource.Keystone},
		List: func(ctx context.Context) ([]trust, error) {
			return resource.ListAll(ctx, trusts.List(s.Identity, trusts.ListOpts{TrustorUserID: s.User.ID}), func(page pagination.Page) ([]trust, error) {
				var body struct{ Trusts []trust }
				err := page.(trusts.TrustPage).ExtractInto(&body)
				return body.Trusts, err
			})
		},
		Label: func(t trust) resource.Label {
			if slices.ContainsFunc(saved, func(c state.Credential) bool { return c.ID == t.ID }) {
				return resource.Label{ID: t.ID, Name: t.ID, Owner: owner, InUse: true}
			}
			if slices.Contains(ownTrustees, t.TrusteeID) {
				return resource.Label{ID: t.ID, Name: t.ID, Owner: owner}
			}
			return resource.Label{ID: t.ID, Name: t.ID, Owner: credentialOwner(t.Description)}
		},
		Remove: func(ctx context.Context, id string) error { return trusts.Delete(ctx, s.Identity, id).Err },
	}
}

func (b builder) trustee(id Identity) engine.Out[string] {
	name := credentialName(b.owner, b.slot.get())
	cache := trusteeCache(id.other, id.domainID, name, b.owner, b.slot.get())
	return engine.Output(b.trustStep("trustee", "Trustee"), func(ctx context.Context) (string, engine.Verdict, error) {
		if id.domainID == "" {
			return id.other.User.ID, engine.Done(id.other.User.Name), nil
		}
		user, verdict, err := cache.EnsureOne(ctx, b.owner, name, func(ctx context.Context) (*users.User, error) { return b.createTrustee(ctx, id) })
		return user.ID, verdict, err
	})
}

func (b builder) createTrustee(ctx context.Context, id Identity) (*users.User, error) {
	password, err := b.slot.saveSecret()
	if err != nil {
		return nil, err
	}
	opts := users.CreateOpts{
		Name: credentialName(b.owner, b.slot.get()), Description: b.editionTag(b.slot.get()), DomainID: id.domainID, Password: password,
		// Nobody is there to change this user's password when the cloud's policy asks for that.
		Options: map[users.Option]any{users.IgnorePasswordExpiry: true, users.IgnoreChangePasswordUponFirstUse: true},
	}
	return users.Create(ctx, id.other.Identity, opts).Extract()
}

func (b builder) trust(id Identity) *engine.Step {
	trustee := b.trustee(id)
	step := b.trustStep("trust", "Trust")
	s := &trustCreation{builder: b, id: id, trusteeID: engine.Input(step, trustee), cache: trustCache(b.session, b.owner, nil, b.slot.get())}
	step.Check = s.check
	return step
}

// trustCreation converges on one trust that works.
type trustCreation struct {
	builder
	id        Identity
	cache     *resource.Cache[trust]
	trusteeID func() string
	// undescribed is set once Keystone has failed on a trust's description. kcl's own trustee then marks the trust.
	undescribed bool
}

func (s *trustCreation) check(ctx context.Context) (engine.Verdict, error) {
	saved := s.slot.get()
	// During a rotation the cluster has two trusts, and neither is a duplicate.
	ours, err := s.cache.Find(ctx, func(t trust) bool {
		_, edition, _ := strings.Cut(t.Description, editionSeparator)
		return t.ID == saved.ID || s.id.domainID != "" && t.TrusteeID == s.trusteeID() || credentialOwner(t.Description) == s.owner && edition == saved.Edition
	})
	if saved.ID == "" && s.canStartOver(err) {
		return engine.Change("replace the trustee, whose trust Keystone cannot show", s.startOver), nil
	}
	if err != nil {
		return engine.Verdict{}, err
	}
	found, verdict, err := s.cache.EnsureOneOf(ctx, ours, "for "+s.owner.Name, s.create)
	if !verdict.IsDone() {
		return verdict, err
	}
	if err := s.tryTrust(ctx, s.id, found, saved.Secret); err != nil {
		return verdict, unusable("trust", err)
	}
	return verdict, s.saveCredential(found.ID, found.TrusteeID)
}

// create prefers a trust with the owner tag, which its trustor can find with no state and no right to list trustees.
func (s *trustCreation) create(ctx context.Context) (*trust, error) {
	if !s.undescribed {
		created, err := s.createTrust(ctx, s.trusteeID(), s.editionTag(s.slot.get()))
		if !s.canStartOver(err) {
			return created, err
		}
		if err := s.startOver(ctx); err != nil {
			return nil, err
		}
	}
	return s.createTrust(ctx, s.trusteeID(), "")
}

// canStartOver recognizes Keystone 27.0.0 and 28.0.0, which store a trust that has a description and then fail on every reply that shows it.
func (s *trustCreation) canStartOver(err error) bool {
	return err != nil && s.id.domainID != "" && !s.undescribed && strings.Contains(cloud.Explain(err).Error(), "'description' was unexpected")
}

// startOver replaces kcl's own trustee, which is the only way to delete a trust whose ID Keystone does not tell.
func (s *trustCreation) startOver(ctx context.Context) error {
	if err := users.Delete(ctx, s.id.other.Identity, s.trusteeID()).Err; err != nil && cloud.Status(err) != http.StatusNotFound {
		return cloud.Explain(err)
	}
	user, err := s.createTrustee(ctx, s.id)
	if err != nil {
		return cloud.Explain(err)
	}
	s.trusteeID, s.undescribed = func() string { return user.ID }, true
	return nil
}

// trustRequest holds as few fields as possible: Keystone has been known to refuse optional ones after it had already created the trust.
type trustRequest map[string]any

func (r trustRequest) ToTrustCreateMap() (map[string]any, error) {
	return map[string]any{"trust": map[string]any(r)}, nil
}

func (b builder) createTrust(ctx context.Context, trusteeID, tag string) (*trust, error) {
	// A member cannot list roles, so they come from the token.
	var roles []trusts.Role
	for _, role := range b.session.Roles {
		roles = append(roles, trusts.Role{ID: role.ID})
	}
	request := trustRequest{
		"trustor_user_id": b.session.User.ID, "trustee_user_id": trusteeID, "project_id": b.session.Project.ID,
		"roles": roles, "impersonation": false,
	}
	if tag != "" {
		request["description"] = tag
	}
	created, err := trusts.Create(ctx, b.session.Identity, request).Extract()
	if err != nil {
		return nil, err
	}
	return &trust{ID: created.ID, TrusteeID: trusteeID, Description: tag}, nil
}

func (b builder) tryTrust(ctx context.Context, id Identity, t trust, password string) (err error) {
	var login *cloud.Login
	if id.domainID == "" {
		login, err = id.other.WithTrust(ctx, t.ID)
	} else {
		login, err = b.session.As(ctx, gophercloud.AuthOptions{UserID: t.TrusteeID, Password: password, Scope: &gophercloud.AuthScope{TrustID: t.ID}})
	}
	if err == nil {
		err = b.session.Try(ctx, login)
	}
	if err != nil {
		return err
	}
	return b.tryIfNew(ctx, login, t.ID)
}
