package cloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/gophercloud/gophercloud/v2"
)

const receiptHeader = "Openstack-Auth-Receipt"

// direct is a login by one or more of Keystone's own methods.
type direct struct {
	mu      sync.Mutex
	methods []string
	opts    gophercloud.AuthOptions
}

// direct takes what the methods need from the entry, and leaves the rest.
func (e *Entry) direct(methods []string) (*direct, error) {
	d := &direct{methods: methods}
	needsUser := slices.Contains(methods, byPassword) || slices.Contains(methods, byPasscode)
	if needsUser {
		d.opts.Password = e.secret("password")
	}
	if slices.Contains(methods, byToken) {
		if d.opts.TokenID = e.secret("token"); d.opts.TokenID == "" {
			return nil, e.missing("token")
		}
	}
	if slices.Contains(methods, byCredential) {
		if d.opts.ApplicationCredentialID = e.settings["application_credential_id"]; d.opts.ApplicationCredentialID == "" {
			if d.opts.ApplicationCredentialName, needsUser = e.settings["application_credential_name"], true; d.opts.ApplicationCredentialName == "" {
				return nil, e.missing("application_credential_id")
			}
		}
		if d.opts.ApplicationCredentialSecret = e.secret("application_credential_secret"); d.opts.ApplicationCredentialSecret == "" {
			return nil, e.missing("application_credential_secret")
		}
	}
	switch {
	case !needsUser:
	case e.settings["user_id"] != "":
		d.opts.UserID = e.settings["user_id"]
	case e.settings["username"] == "":
		return nil, e.missing("username")
	default:
		d.opts.Username = e.settings["username"]
		d.opts.DomainID, d.opts.DomainName = e.domain("user_domain", "domain", "default_domain")
	}
	return d, nil
}

// directFor is the login that gophercloud's options describe.
func directFor(opts gophercloud.AuthOptions) *direct {
	method := byPassword
	switch {
	case opts.ApplicationCredentialID != "" || opts.ApplicationCredentialName != "":
		method = byCredential
	case opts.TokenID != "":
		method = byToken
	}
	return &direct{methods: []string{method}, opts: opts}
}

func (d *direct) logIn(ctx context.Context, k *keystone, scope *gophercloud.AuthScope, p *person) (*grant, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Equal(d.methods, []string{byToken}) {
		return withToken(ctx, k, d.opts.TokenID, scope)
	}
	g, err := d.send(ctx, k, scope, p, d.methods, "")
	receipt, rules := receiptIn(err)
	if receipt == "" {
		return g, err
	}
	k.keyring.note(receipt)
	for _, rule := range rules {
		rest := slices.DeleteFunc(slices.Clone(rule), func(method string) bool { return slices.Contains(d.methods, method) })
		if slices.Equal(rest, []string{byPasscode}) || slices.Equal(rest, []string{byPassword}) {
			d.methods = append(d.methods, rest...)
			return d.send(ctx, k, scope, p, rest, receipt)
		}
	}
	return nil, bad("Keystone wants one of these sets of methods for this user: %s", fmt.Sprint(rules)).
		WithFix("Use an application credential, or a token from `openstack token issue`.")
}

// send asks for what the methods lack. A passcode is not kept: it is good for seconds.
func (d *direct) send(ctx context.Context, k *keystone, scope *gophercloud.AuthScope, p *person, methods []string, receipt string) (_ *grant, err error) {
	if slices.Contains(methods, byPassword) && d.opts.Password == "" {
		if d.opts.Password, err = p.password(); err != nil {
			return nil, err
		}
	}
	opts := d.opts
	if opts.Scope = scope; slices.Contains(methods, byPasscode) {
		if opts.Passcode, err = p.passcode(); err != nil {
			return nil, err
		}
	}
	k.keyring.note(opts.Password, opts.Passcode, opts.TokenID, opts.ApplicationCredentialSecret)
	return k.issue(ctx, methods, opts, receipt)
}

// receiptIn finds Keystone's word that the proof so far was right, but that the
// user's rules want more. Any one rule will do.
func receiptIn(err error) (receipt string, rules [][]string) {
	var response gophercloud.ErrUnexpectedResponseCode
	if !errors.As(err, &response) || response.Actual != http.StatusUnauthorized {
		return "", nil
	}
	var body struct {
		Rules [][]string `json:"required_auth_methods"`
	}
	_ = json.Unmarshal(response.Body, &body) // With no rules, none can be met.
	return response.ResponseHeader.Get(receiptHeader), body.Rules
}

// withToken uses a token as it is if the entry has no scope, or if Keystone will
// not trade it, as for a delegated one, and it is for the right project already.
func withToken(ctx context.Context, k *keystone, id string, scope *gophercloud.AuthScope) (*grant, error) {
	if k.keyring.note(id); unscoped(scope) {
		return k.validate(ctx, id)
	}
	g, err := k.rescope(ctx, id, scope)
	if Status(err) == http.StatusForbidden && scope.ProjectID != "" {
		if own, ownErr := k.validate(ctx, id); ownErr == nil && own.Project.ID == scope.ProjectID {
			return own, nil
		}
	}
	return g, err
}
