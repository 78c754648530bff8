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

// ProxyEnv returns the proxy's environment variables, or none if there is no proxy. direct lists the cluster's own addresses and
// names, which bypass the proxy.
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
	// curl and apt read only the lower-case names, and some other tools only the upper-case ones.
	for name, value := range map[string]string{"http_proxy": address.String(), "https_proxy": address.String(), "no_proxy": bypass} {
		env[name], env[strings.ToUpper(name)] = value, value
	}
	return env, nil
}

// Proxy returns the proxy settings of every unit that downloads. daemons are the units that must restart when they
// change. If the proxy has a password, the file is sent over SSH, and the downloads wait for it.
func Proxy(proxy spec.Proxy, password string, daemons, direct []string) (bootstrap.Config, error) {
	env, err := ProxyEnv(proxy, password, direct)
	if err != nil {
		return bootstrap.Config{}, err
	}
	file := bootstrap.Env("/etc/kcl/proxy.env", env).Restarts(daemons...)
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
