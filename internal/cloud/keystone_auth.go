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

// keystoneAuth logs in with one or more of Keystone's own authentication methods.
type keystoneAuth struct {
	mu      sync.Mutex
	methods []string
	opts    gophercloud.AuthOptions
}

// newKeystoneAuth takes only the settings that the methods need, so that leftovers in the entry are never sent.
func newKeystoneAuth(e *Entry, methods []string) (*keystoneAuth, error) {
	d := &keystoneAuth{methods: methods}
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
		credential := idOrName(e.auth.ApplicationCredentialID, e.auth.ApplicationCredentialName)
		if credential == (Named{}) {
			return nil, e.missing("application_credential_id")
		}
		d.opts.ApplicationCredentialID, d.opts.ApplicationCredentialName, needsUser = credential.ID, credential.Name, needsUser || credential.ID == ""
		if d.opts.ApplicationCredentialSecret = e.secret("application_credential_secret"); d.opts.ApplicationCredentialSecret == "" {
			return nil, e.missing("application_credential_secret")
		}
	}
	switch {
	case !needsUser:
	case e.auth.UserID != "":
		d.opts.UserID = e.auth.UserID
	case e.auth.Username == "":
		return nil, e.missing("username")
	default:
		domain, _ := e.domains()
		d.opts.Username, d.opts.DomainID, d.opts.DomainName = e.auth.Username, domain.ID, domain.Name
	}
	return d, nil
}

// keystoneAuthFor returns the login that gophercloud's options describe.
func keystoneAuthFor(opts gophercloud.AuthOptions) *keystoneAuth {
	method := byPassword
	switch {
	case opts.ApplicationCredentialID != "" || opts.ApplicationCredentialName != "":
		method = byCredential
	case opts.TokenID != "":
		method = byToken
	}
	return &keystoneAuth{methods: []string{method}, opts: opts}
}

func (d *keystoneAuth) logIn(ctx context.Context, k *keystone, scope *gophercloud.AuthScope, p *prompter) (*issuedToken, error) {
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
	k.keyring.addSecrets(receipt)
	for _, rule := range rules {
		rest := slices.DeleteFunc(slices.Clone(rule), func(method string) bool { return slices.Contains(d.methods, method) })
		if slices.Equal(rest, []string{byPasscode}) || slices.Equal(rest, []string{byPassword}) {
			d.methods = append(d.methods, rest...)
			return d.send(ctx, k, scope, p, rest, receipt)
		}
	}
	return nil, badInput("Keystone wants one of these sets of methods for this user: %s", fmt.Sprint(rules)).
		WithFix("Use an application credential, or a token from `openstack token issue`.")
}

// send prompts for the secrets that the methods lack. A passcode is not kept, because it is valid only for seconds.
func (d *keystoneAuth) send(ctx context.Context, k *keystone, scope *gophercloud.AuthScope, p *prompter, methods []string, receipt string) (_ *issuedToken, err error) {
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
	k.keyring.addSecrets(opts.Password, opts.Passcode, opts.TokenID, opts.ApplicationCredentialSecret)
	return k.issue(ctx, methods, opts, receipt)
}

// receiptIn extracts an auth receipt: Keystone accepted the factors so far, but the user's multi-factor
// rules demand more. Satisfying any one rule is enough.
func receiptIn(err error) (receipt string, rules [][]string) {
	var response gophercloud.ErrUnexpectedResponseCode
	if !errors.As(err, &response) || response.Actual != http.StatusUnauthorized {
		return "", nil
	}
	var body struct {
		Rules [][]string `json:"required_auth_methods"`
	}
	_ = json.Unmarshal(response.Body, &body) // Without rules, the caller reports that none can be met.
	return response.ResponseHeader.Get(receiptHeader), body.Rules
}

// withToken uses a token unchanged if the entry has no scope. It also does so if Keystone refuses to rescope
// the token, as it does for a delegated one, and the token already belongs to the right project.
func withToken(ctx context.Context, k *keystone, id string, scope *gophercloud.AuthScope) (*issuedToken, error) {
	if k.keyring.addSecrets(id); unscoped(scope) {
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
