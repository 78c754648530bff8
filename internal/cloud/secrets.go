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
	secrets := []string{getenv("OS_PASSWORD"), getenv("OS_TOKEN"), getenv("OS_APPLICATION_CREDENTIAL_SECRET")}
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
		key := strings.ToLower(n.Content[i-1].Value)
		if strings.HasSuffix(key, "password") || strings.HasSuffix(key, "secret") || strings.HasSuffix(key, "token") {
			secrets = append(secrets, yamlfile.Text(child))
		}
	}
	return secrets
}

// Secrets lists the login's token, and its password, which may have been typed.
func (l *Login) Secrets() []string { return []string{l.Identity.Token(), l.opts.Password} }
