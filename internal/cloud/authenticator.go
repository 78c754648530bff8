package cloud

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/failure"
)

// Keystone's names for its own authentication methods.
const (
	byPassword   = "password"
	byPasscode   = "totp"
	byToken      = "token"
	byCredential = "application_credential"
)

// authenticator is a way to log in. It remembers a typed password, so that it can
// log in again without the user. The prompter is nil for a renewal.
type authenticator interface {
	logIn(ctx context.Context, k *keystone, scope *gophercloud.AuthScope, p *prompter) (*issuedToken, error)
}

// errNeedsUser is the result of renewing a login that needs the user's input.
var errNeedsUser = errors.New("the login cannot be repeated without the user")

// prompter asks the user for the secrets that a first login lacks.
type prompter struct {
	entry *Entry
	// used is set once the login has used an input that the next command will not have.
	used bool
}

func (p *prompter) password() (string, error) {
	if p == nil {
		return "", errNeedsUser
	}
	return p.ask("Password", "Set OS_PASSWORD, or add auth.password to clouds.yaml or secure.yaml.")
}

func (p *prompter) passcode() (string, error) {
	if p == nil {
		return "", errNeedsUser
	}
	code, err := p.entry.secret("passcode"), error(nil)
	if p.used = true; code == "" {
		code, err = p.ask("Passcode", "Set OS_PASSCODE, or run a command on a terminal: later commands use its login until that expires.")
	}
	// Authenticator apps show it in groups.
	return strings.Join(strings.Fields(code), ""), err
}

func (p *prompter) ask(what, fix string) (answer string, err error) {
	e := p.entry
	if e.AskPassword != nil {
		answer, err = e.AskPassword(what + " for " + cmp.Or(e.auth.Username, e.auth.UserID) + " on " + e.Name + ": ")
	}
	switch {
	case err != nil:
		return "", &failure.Error{Class: failure.BadInput, Err: err}
	case answer == "":
		return "", badInput("cloud %s has no %s", e.Name, strings.ToLower(what)).WithFix("%s", fix)
	}
	p.used = true
	return answer, nil
}

// bareType normalizes an auth type and drops its version. Keystone's v3 API does all that v2 did.
func bareType(written string) string {
	name := strings.ReplaceAll(strings.ToLower(written), "_", "")
	return strings.TrimPrefix(strings.TrimPrefix(name, "v3"), "v2")
}

func keystoneMethod(authType string) string {
	return map[string]string{"password": byPassword, "totp": byPasscode, "token": byToken, "applicationcredential": byCredential}[bareType(authType)]
}

// authType returns the entry's auth type or, if it has none, the one that its other settings imply.
func (e *Entry) authType() (string, error) {
	name := bareType(string(e.cloud.AuthType))
	switch {
	case name == "" && cmp.Or(e.auth.ApplicationCredentialID, e.auth.ApplicationCredentialName) != "":
		return "applicationcredential", nil
	case name == "" && e.auth.Token != "" && e.auth.Password == "":
		return "token", nil
	case name == "":
		return "password", nil
	case name == "multifactor", keystoneMethod(name) != "", grantType(name) != "", name == oidcAccessToken:
		return name, nil
	}
	return "", unsupported(e.Name, "auth_type "+string(e.cloud.AuthType))
}

// newAuthenticator returns the login that the entry describes. It makes no request.
func newAuthenticator(e *Entry) (authenticator, error) {
	name, err := e.authType()
	switch {
	case err != nil:
		return nil, err
	case strings.HasPrefix(name, "oidc"):
		return newOIDC(e, name)
	case name != "multifactor":
		return newKeystoneAuth(e, []string{keystoneMethod(name)})
	}
	var methods []string
	for _, written := range words(e.settings["auth_methods"]) {
		if method := keystoneMethod(written); method == "" {
			return nil, unsupported(e.Name, written+" in auth_methods")
		} else if !slices.Contains(methods, method) {
			methods = append(methods, method)
		}
	}
	if len(methods) == 0 {
		return nil, e.missing("auth_methods")
	}
	return newKeystoneAuth(e, methods)
}

func unsupported(cloud, what string) error {
	return badInput("cloud %s has %s, which this release does not support", cloud, what).
		WithFix("Use an application credential, or a token from `openstack token issue`.")
}
