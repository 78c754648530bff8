package credential

import (
	"cmp"
	"errors"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/cloudconf"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// PodKeystone says how a pod reaches Keystone. Its error says why a pod cannot.
func (m Manager) PodKeystone(id Identity) (state.Keystone, error) {
	via := m.via(id)
	if via.Entry.HasClientCertificate() {
		return state.Keystone{}, errors.New("cloud " + via.Entry.Name + " is reached with a client certificate, which stays on this machine")
	}
	return state.Keystone{AuthURL: via.AuthURL(), Interface: m.Session.ComputeInterface(), Insecure: via.Entry.Insecure()}, nil
}

// PodLogin returns the [Global] section with which a pod logs in with the cluster's credential. Its error says
// why a pod cannot. Preflight may call it before the credential exists.
func (m Manager) PodLogin(id Identity, saved state.Credential, at state.Keystone) (cloudconf.Section, error) {
	login, err := m.podCredential(id, saved)
	if err != nil {
		return nil, err
	}
	login.Set("auth-url", at.AuthURL)
	login.Set("region", m.Session.Region)
	login.Set("os-endpoint-type", at.Interface)
	if at.Insecure {
		login.Set("tls-insecure", "true")
	}
	_, err = cloudconf.File{cloudconf.Global: login}.Encode()
	return login, err
}

// PodCA returns the CA certificate that a pod must trust to reach the cloud, or "".
func (m Manager) PodCA(id Identity) (string, error) {
	theirs, theirErr := m.via(id).Entry.CA()
	own, ownErr := m.Session.Entry.CA()
	return cmp.Or(theirs, own), cmp.Or(theirErr, ownErr)
}

// via returns the login whose Keystone endpoint was used to test the cluster's credential.
func (m Manager) via(id Identity) *cloud.Login {
	if id.other != nil && id.domainID == "" {
		return id.other
	}
	return m.Session.Login
}

func (m Manager) podCredential(id Identity, saved state.Credential) (cloudconf.Section, error) {
	switch {
	case id.Mode == spec.IdentityNone:
		return nil, errors.New("the cluster has no credential")
	case id.Mode == spec.IdentityAppCredential:
		return settingsOf(cloud.Credentials{CredentialID: saved.ID, CredentialSecret: saved.Secret}, "", ""), nil
	case id.domainID != "", id.kept && id.other == nil:
		return settingsOf(cloud.Credentials{TrustID: saved.ID, Password: saved.Secret}, saved.TrusteeID, ""), nil
	}
	creds, err := id.other.Credentials()
	switch {
	case err != nil:
		return nil, err
	case creds.Password != "" && (id.other.User.ID == m.Session.User.ID || id.other.User.ID == saved.OwnerID):
		return nil, errors.New(id.other.Entry.Name + " has your own password, which never leaves this machine")
	case id.Mode == spec.IdentityTrust && creds.Password == "":
		return nil, errors.New("a pod can use a trust only with the trustee's password, and " + id.other.Entry.Name + " has none")
	case id.Mode == spec.IdentityTrust:
		creds.TrustID = saved.ID
	}
	return settingsOf(creds, id.other.User.ID, m.Session.Project.ID), nil
}

// settingsOf writes only the keys that each kind of login needs, because further keys mislead the add-ons.
func settingsOf(creds cloud.Credentials, userID, projectID string) cloudconf.Section {
	s := cloudconf.Section{}
	switch {
	case creds.TrustID != "":
		s.Set("trust-id", creds.TrustID)
		s.Set("trustee-id", userID)
		s.Set("trustee-password", creds.Password)
	case creds.Password != "":
		s.Set("user-id", userID)
		s.Set("password", creds.Password)
		s.Set("tenant-id", projectID)
	case creds.CredentialID == "":
		s.Set("application-credential-name", creds.CredentialName)
		s.Set("user-id", userID)
	default:
		s.Set("application-credential-id", creds.CredentialID)
	}
	s.Set("application-credential-secret", creds.CredentialSecret)
	return s
}
