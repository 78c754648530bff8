package cloud

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/yamlfile"
)

// Keyring holds the logins of one process, so that none is made twice, and the
// secrets that they used. Its zero value keeps nothing on disk.
type Keyring struct {
	// Cache, if set, keeps the tokens of logins that needed the user.
	Cache *TokenCache

	// logins holds a *renewingTransport, and deviceCodes a *deviceCode that awaits approval, by the entry's login key.
	logins, deviceCodes sync.Map

	mu      sync.Mutex
	secrets []string
}

// loginKey is a hash of who logs in, where, how, and to which scope. It includes the entry's name, because
// nothing else distinguishes two users of a device code. It includes no secret that could be guessed from the hash.
func (e *Entry) loginKey() string {
	address, _ := e.authURL() // A login has checked both.
	authType, _ := e.authType()
	domain, _ := e.domains()
	parts := []any{e.Name, keystoneAddress(address), authType, domain.ID, domain.Name, e.scope(), e.secret("token"), e.secret("access_token"), e.secret("code")}
	for _, setting := range []string{
		"user_id", "username", "application_credential_id", "application_credential_name",
		"identity_provider", "protocol", "client_id", "discovery_endpoint", "access_token_endpoint",
	} {
		parts = append(parts, e.settings[setting])
	}
	text, _ := json.Marshal(parts) // These always encode.
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

func (k *Keyring) addSecrets(secrets ...string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, secret := range secrets {
		if secret != "" && !slices.Contains(k.secrets, secret) {
			k.secrets = append(k.secrets, secret)
		}
	}
}

// Secrets lists every password, passcode and token that a login has sent or received.
func (k *Keyring) Secrets() []string {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.secrets)
}

// Secrets lists the passwords, secrets and tokens of the environment and of every
// entry, so that they can be kept out of what is shared. With an error it still
// returns those of the environment.
func Secrets(getenv func(string) string) ([]string, error) {
	var secrets []string
	for _, key := range environmentKeys() {
		if isSecret(key) {
			secrets = append(secrets, variable(getenv, key))
		}
	}
	c, err := LoadConfig(getenv)
	if err != nil {
		return secrets, err
	}
	return slices.Concat(secrets, secretsIn(c.clouds.Root), secretsIn(c.secure.Root), secretsIn(c.public.Root)), nil
}

func secretsIn(n *yaml.Node) (secrets []string) {
	if n == nil {
		return nil
	}
	for i, child := range n.Content {
		secrets = append(secrets, secretsIn(child)...)
		if n.Kind == yaml.MappingNode && i%2 == 1 && isSecret(n.Content[i-1].Value) {
			secrets = append(secrets, yamlfile.Text(child))
		}
	}
	return secrets
}

func isSecret(key string) bool {
	key = strings.ToLower(strings.TrimSpace(key))
	return key == "code" || slices.ContainsFunc([]string{"password", "passcode", "secret", "token"}, func(ending string) bool {
		return strings.HasSuffix(key, ending)
	})
}

// Secrets lists what has been typed for, or issued to, this login and the others on its keyring.
func (l *Login) Secrets() []string { return l.transport.keystone.keyring.Secrets() }
