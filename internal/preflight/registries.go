package preflight

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/textfile"
)

// registryLogins reads the registries' passwords. Only a run that has read the cluster file takes new ones, and
// a colleague who lacks a password's file or variable keeps the saved one.
func registryLogins(env session.Env, file *clusterfile.Resolved, record state.Cluster) (logins map[string]state.RegistryLogin, _ error) {
	found := findings{file: file}
	for i, registry := range file.Registries {
		if registry.User == "" {
			continue
		}
		field, login := fmt.Sprintf("registries[%d]", i), record.RegistryLogins[registry.Host]
		if known := login.User == registry.User; !known || file.Written(field) {
			password, field, err := readPassword(env, file, field, registry)
			switch {
			case err == nil:
				login = state.RegistryLogin{User: registry.User, Password: password}
			case known:
				found.warn(field, err.Error()+", so the nodes keep their current password", "To change the password, provide the new one there.")
			default:
				found.invalid(field, err.Error(), "Provide the password of "+registry.User+" there.")
			}
		}
		if logins == nil {
			logins = map[string]state.RegistryLogin{}
		}
		logins[registry.Host] = login
	}
	return logins, found.err()
}

// readPassword also returns the field that names the password's source.
func readPassword(env session.Env, file *clusterfile.Resolved, item string, registry spec.Registry) (password, field string, err error) {
	source := "the variable " + registry.PasswordEnv
	if password, field = env.Getenv(registry.PasswordEnv), item+".passwordEnv"; registry.PasswordFile != "" {
		source, field = registry.PasswordFile, item+".passwordFile"
		if password, err = file.ReadFileOf(field, registry.PasswordFile, env.Getenv); err != nil {
			return "", field, err
		}
	}
	switch password = strings.TrimRight(textfile.Decode(password), "\r\n"); {
	case password == "":
		err = fmt.Errorf("%s holds no password", source)
	case !utf8.ValidString(password):
		err = fmt.Errorf("%s is not UTF-8 text", source)
	}
	return password, field, err
}
