package cloud

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/yamlfile"
)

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
		if n.Kind != yaml.MappingNode || i%2 == 0 {
			continue
		}
		if isSecret(n.Content[i-1].Value) {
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
func (l *Login) Secrets() []string { return l.source.keystone.keyring.Secrets() }
