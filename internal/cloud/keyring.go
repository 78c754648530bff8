package cloud

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Keyring holds the logins of one process, so that none is made twice, and the
// secrets that they took. Its zero value keeps nothing on disk.
type Keyring struct {
	// Cache, if set, keeps the tokens of logins that took a person.
	Cache *TokenCache

	mu      sync.Mutex
	logins  map[string]*source
	devices map[string]*deviceCode
	secrets []string
}

// key stands for who logs in, where, how and to what. The entry's name is part
// of it, since nothing else tells two users of a device code apart. No secret
// that could be guessed from the hash is.
func (e *Entry) key() string {
	address, _ := e.authURL() // A login has checked both.
	authType, _ := e.authType()
	domainID, domainName := e.domain("user_domain", "domain", "default_domain")
	parts := []any{e.Name, keystoneAddress(address), authType, domainID, domainName, e.scope(), e.secret("token"), e.secret("access_token"), e.secret("code")}
	for _, setting := range []string{
		"user_id", "username", "application_credential_id", "application_credential_name",
		"identity_provider", "protocol", "client_id", "discovery_endpoint", "access_token_endpoint",
	} {
		parts = append(parts, e.settings[setting])
	}
	text, _ := json.Marshal(parts) // These always encode.
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// find returns a login of this process that has not been refused since.
func (k *Keyring) find(key string) *source {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s := k.logins[key]; s != nil && s.usable() {
		return s
	}
	return nil
}

func (k *Keyring) keep(key string, s *source) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.logins == nil {
		k.logins = map[string]*source{}
	}
	k.logins[key] = s
}

func (k *Keyring) takeDeviceCode(key string) (*deviceCode, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	code := k.devices[key]
	delete(k.devices, key)
	return code, code != nil && time.Now().Before(code.Expiry)
}

func (k *Keyring) keepDeviceCode(key string, code *deviceCode) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.devices == nil {
		k.devices = map[string]*deviceCode{}
	}
	k.devices[key] = code
}

func (k *Keyring) note(secrets ...string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, secret := range secrets {
		if secret != "" && !slices.Contains(k.secrets, secret) {
			k.secrets = append(k.secrets, secret)
		}
	}
}

// Secrets lists every password, passcode and token that a login has sent or got.
func (k *Keyring) Secrets() []string {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.secrets)
}
