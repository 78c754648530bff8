package install

import (
	_ "embed"
	"net/url"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
)

//go:embed assets/kcl-proxy.service
var proxyUnit string

// ProxyEnv returns the proxy's variables, which are none if there is no proxy.
// direct lists what is inside the cluster.
func ProxyEnv(proxy spec.Proxy, password string, direct []string) (map[string]string, error) {
	env := map[string]string{}
	address, err := url.Parse(proxy.URL)
	if err != nil || proxy.URL == "" {
		return env, err
	}
	if proxy.User != "" {
		address.User = url.UserPassword(proxy.User, password)
	}
	bypass := strings.Join(append(direct, proxy.NoProxy...), ",")
	// curl and apt read only the lower case, and other programs only the upper.
	for name, value := range map[string]string{"http_proxy": address.String(), "https_proxy": address.String(), "no_proxy": bypass} {
		env[name], env[strings.ToUpper(name)] = value, value
	}
	return env, nil
}

// Proxy returns the environment of everything that downloads. The runtime is
// the unit that pulls images. With a password the file comes over SSH, and the
// downloads wait for it.
func Proxy(proxy spec.Proxy, password, runtime string, direct []string) (bootstrap.Config, error) {
	env, err := ProxyEnv(proxy, password, direct)
	if err != nil {
		return bootstrap.Config{}, err
	}
	file := bootstrap.Env("/etc/kcl/proxy.env", env).Restarts(runtime)
	if proxy.URL == "" || proxy.User == "" {
		return bootstrap.Config{Files: []bootstrap.File{file}}, nil
	}
	file.Mode, file.Secret = 0o600, true
	const wait = "[Unit]\nWants=kcl-proxy.service\nAfter=kcl-proxy.service\n"
	return bootstrap.Config{
		Files: []bootstrap.File{
			file.SentAtContact(), bootstrap.DropIn(downloadTemplate, "proxy.conf", wait), bootstrap.DropIn(PackagesUnit, "proxy.conf", wait),
		},
		Units: []bootstrap.Unit{{Name: "kcl-proxy.service", Content: proxyUnit}},
	}, nil
}
