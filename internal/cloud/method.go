package cloud

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/failure"
)

// Keystone's own methods, by its names for them.
const (
	byPassword   = "password"
	byPasscode   = "totp"
	byToken      = "token"
	byCredential = "application_credential"
)

// method is a way to log in. It remembers a typed password, so that it can
// log in again alone. For a renewal, the person is nil.
type method interface {
	logIn(ctx context.Context, k *keystone, scope *gophercloud.AuthScope, p *person) (*grant, error)
}

// errNobody is what a renewal gets from a method that needs a person.
var errNobody = errors.New("only a person can log in again")

// person is whoever answers the questions of a first login.
type person struct {
	entry *Entry
	// involved is set once the login has used something that the next command will not have.
	involved bool
}

func (p *person) password() (string, error) {
	if p == nil {
		return "", errNobody
	}
	return p.ask("Password", "Set OS_PASSWORD, or add auth.password to clouds.yaml or secure.yaml.")
}

func (p *person) passcode() (string, error) {
	if p == nil {
		return "", errNobody
	}
	code, err := p.entry.secret("passcode"), error(nil)
	if p.involved = true; code == "" {
		code, err = p.ask("Passcode", "Set OS_PASSCODE, or run a command on a terminal: later ones use its login until that expires.")
	}
	// Authenticator apps show it in groups.
	return strings.Join(strings.Fields(code), ""), err
}

func (p *person) ask(what, fix string) (answer string, err error) {
	e := p.entry
	if e.AskPassword != nil {
		answer, err = e.AskPassword(what + " for " + e.first("username", "user_id") + " on " + e.Name + ": ")
	}
	switch {
	case err != nil:
		return "", &failure.Error{Class: failure.BadInput, Err: err}
	case answer == "":
		return "", bad("cloud %s has no %s", e.Name, strings.ToLower(what)).WithFix("%s", fix)
	}
	p.involved = true
	return answer, nil
}

// bareType drops the version: Keystone's v3 does all that v2 did.
func bareType(written string) string {
	name := strings.ReplaceAll(strings.ToLower(written), "_", "")
	return strings.TrimPrefix(strings.TrimPrefix(name, "v3"), "v2")
}

func keystoneMethod(authType string) string {
	return map[string]string{"password": byPassword, "totp": byPasscode, "token": byToken, "applicationcredential": byCredential}[bareType(authType)]
}

// authType is the entry's own or, with none, the one that its other settings suggest.
func (e *Entry) authType() (string, error) {
	name := bareType(e.settings["auth_type"])
	switch {
	case name == "" && e.first("application_credential_id", "application_credential_name") != "":
		return "applicationcredential", nil
	case name == "" && e.settings["token"] != "" && e.settings["password"] == "":
		return "token", nil
	case name == "":
		return "password", nil
	case name == "multifactor", keystoneMethod(name) != "", grantType(name) != "", name == oidcAccessToken:
		return name, nil
	}
	return "", e.unsupported("auth_type " + e.settings["auth_type"])
}

func (e *Entry) unsupported(what string) error {
	return bad("cloud %s has %s, which this release does not support", e.Name, what).
		WithFix("Use an application credential, or a token from `openstack token issue`.")
}

// method picks the one login that the entry describes. It makes no request.
func (e *Entry) method() (method, error) {
	name, err := e.authType()
	switch {
	case err != nil:
		return nil, err
	case strings.HasPrefix(name, "oidc"):
		return e.oidc(name)
	case name != "multifactor":
		return e.direct([]string{keystoneMethod(name)})
	}
	var methods []string
	for _, written := range words(e.settings["auth_methods"]) {
		if method := keystoneMethod(written); method == "" {
			return nil, e.unsupported(written + " in auth_methods")
		} else if !slices.Contains(methods, method) {
			methods = append(methods, method)
		}
	}
	if len(methods) == 0 {
		return nil, e.missing("auth_methods")
	}
	return e.direct(methods)
}
