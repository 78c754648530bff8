package cloud

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// HasClientCertificate reports whether the entry uses a TLS client certificate.
func (e *Entry) HasClientCertificate() bool { return e.cloud.ClientCertFile != "" }

// ComputeInterface is the first of the entry's interfaces that Nova has. cloud.conf takes only one.
func (s *Session) ComputeInterface() string {
	endpoint := preferredEndpoint(s.endpoints("compute", ""), s.Region, s.Entry.interfacesFor([]string{"compute"}))
	return cmp.Or(endpoint.Interface, "public")
}

// EndpointOverrides lists the entry's settings that replace an address that the
// add-ons would take from the catalog.
func (e *Entry) EndpointOverrides() []string {
	return slices.DeleteFunc(environmentKeys(), func(key string) bool {
		service, setting, _ := strings.Cut(key, "_endpoint")
		return e.settings[key] == "" || service == key || setting == "_type" ||
			!slices.Contains(strings.Fields("compute network block_storage volumev3 volume load_balancer"), service)
	})
}

// Credentials is what an add-on needs to repeat a login unattended: a user's
// password, or an application credential.
type Credentials struct {
	Password                                       string
	CredentialID, CredentialName, CredentialSecret string
	// TrustID is the entry's scope, if that is a trust.
	TrustID string
}

// Credentials returns those of the login. Its error says why the login cannot be repeated unattended.
func (l *Login) Credentials() (Credentials, error) {
	e := l.Entry
	d, isDirect := l.transport.authenticator.(*keystoneAuth)
	if !isDirect {
		return Credentials{}, errors.New(e.Name + " logs in through an identity provider, which a pod cannot")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case slices.Equal(d.methods, []string{byCredential}):
		return Credentials{CredentialID: d.opts.ApplicationCredentialID, CredentialName: d.opts.ApplicationCredentialName, CredentialSecret: d.opts.ApplicationCredentialSecret}, nil
	// A cached token may have had a second factor that this run was not asked for.
	case !slices.Equal(d.methods, []string{byPassword}) || slices.Contains(l.Methods, byPasscode):
		return Credentials{}, errors.New(e.Name + " logs in with a token or a second factor, which a pod cannot")
	case e.secret("password") == "":
		return Credentials{}, errors.New(e.Name + " prompts for its password, and a pod needs a password that is stored in clouds.yaml or secure.yaml")
	}
	return Credentials{Password: e.secret("password"), TrustID: e.settings["trust_id"]}, nil
}
