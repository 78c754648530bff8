// Package openssh reads a user's OpenSSH client files and agent, so that kcl can log in where ssh can.
package openssh

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/homedir"
)

const (
	configPath  = "~/.ssh/config"
	defaultPort = 22
	// maxHops ends a chain of ProxyJump settings that leads back to itself.
	maxHops = 8
)

// Destination is what ssh would be given on its command line. Its values take precedence over the configuration.
type Destination struct {
	// Host is a host name, an address or a Host alias.
	Host         string
	Port         int
	User         string
	IdentityFile string
}

// ParseDestination reads [USER@]HOST[:PORT].
func ParseDestination(text string) (Destination, error) {
	u, err := url.Parse("ssh://" + strings.TrimPrefix(text, "ssh://"))
	if err != nil || u.Hostname() == "" || u.Path != "" {
		return Destination{}, fmt.Errorf("%q is not of the form [USER@]HOST[:PORT]", text)
	}
	port, _ := strconv.Atoi(u.Port()) // Zero means that the port is not given.
	return Destination{Host: u.Hostname(), Port: port, User: u.User.Username()}, nil
}

// Host holds the settings for one SSH server.
type Host struct {
	// Alias is the name that was looked up, and HostName is the name or address to connect to.
	Alias, HostName string
	Port            int
	User            string
	Identities
	// HostKeyAlias, if set, is the name under which the known_hosts files list the host.
	HostKeyAlias    string
	KnownHostsFiles []string
	// Ignored describes the configuration that ssh may use for this host and kcl does not. It is empty if there is none.
	Ignored string
}

// Address returns the host's name and port.
func (h Host) Address() string { return net.JoinHostPort(h.HostName, strconv.Itoa(h.Port)) }

// Route returns the hosts that lead to a destination, in the order of connection. The last one is the destination itself.
func Route(getenv func(string) string, to Destination) ([]Host, error) {
	return loadConfig(getenv).route(to, maxHops)
}

// config is the user's ssh_config.
type config struct {
	configFile
	getenv func(string) string
	// unreadable is why the file is treated as empty. A destination that needs none of it must still work.
	unreadable error
}

func loadConfig(getenv func(string) string) config {
	file, err := readConfigFile(getenv, homedir.Expand(getenv, configPath), 0)
	return config{configFile: file, getenv: getenv, unreadable: err}
}

func (c config) route(to Destination, hopsLeft int) ([]Host, error) {
	if hopsLeft == 0 {
		return nil, fmt.Errorf("the ProxyJump settings in %s form a loop through %s", configPath, to.Host)
	}
	last, err := c.host(to)
	jumps, _ := c.appendSettings(nil, to.Host).proxy()
	if err != nil || jumps == "" {
		return []Host{last}, err
	}
	var route []Host
	for jump := range strings.SplitSeq(c.expand(last, jumps), ",") {
		via, err := ParseDestination(strings.TrimSpace(jump))
		if err != nil {
			return nil, fmt.Errorf("the ProxyJump for %s in %s: %w", to.Host, configPath, err)
		}
		// As in ssh, only the first jump host can have jump hosts of its own.
		if route == nil {
			route, err = c.route(via, hopsLeft-1)
		} else {
			var next Host
			next, err = c.host(via)
			route = append(route, next)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(route, last), nil
}

func (c config) host(to Destination) (Host, error) {
	lines := c.appendSettings(nil, to.Host)
	value := func(keyword string) string { return lines.first(keyword).Value }
	port, err := strconv.Atoi(cmp.Or(value("Port"), strconv.Itoa(defaultPort)))
	if err != nil && to.Port == 0 {
		return Host{}, fmt.Errorf("the Port for %s in %s is not a number", to.Host, configPath)
	}
	h := Host{
		Alias: to.Host, HostName: lines.hostName(to.Host),
		Port: cmp.Or(to.Port, port), User: cmp.Or(to.User, value("User"), c.localUser()), HostKeyAlias: value("HostKeyAlias"),
	}
	paths := func(values ...string) (expanded []string) {
		for _, path := range slices.DeleteFunc(values, func(path string) bool { return path == "" || path == "none" }) {
			expanded = append(expanded, c.expand(h, path))
		}
		return expanded
	}
	h.Identities = Identities{
		Files: paths(lines.all("IdentityFile")...), Certificates: paths(lines.all("CertificateFile")...),
		Only: strings.EqualFold(value("IdentitiesOnly"), "yes"), Agent: c.expand(h, value("IdentityAgent")),
	}
	if to.IdentityFile != "" {
		h.Files = slices.Insert(h.Files, 0, to.IdentityFile)
	}
	// kcl never skips the check of a host key, so a setting that discards the keys leaves it the usual files.
	userFiles, globalFiles := lines.list("UserKnownHostsFile"), lines.list("GlobalKnownHostsFile")
	if len(userFiles) == 0 || userFiles[0] == "none" || userFiles[0] == "/dev/null" {
		userFiles = []string{"~/.ssh/known_hosts", "~/.ssh/known_hosts2"}
	}
	if len(globalFiles) == 0 {
		globalFiles = []string{"/etc/ssh/ssh_known_hosts"}
	}
	h.KnownHostsFiles = paths(slices.Concat(userFiles, globalFiles)...)
	if c.unreadable != nil {
		h.Ignored = fmt.Sprintf("kcl could not read %s: %v.", configPath, c.unreadable)
	} else if _, command := lines.proxy(); command != "" {
		h.Ignored = "kcl does not run the ProxyCommand in " + configPath + "; use ProxyJump instead."
	}
	return h, nil
}

func (c config) localUser() string {
	name := cmp.Or(c.getenv("USER"), c.getenv("LOGNAME"), c.getenv("USERNAME"))
	// Containers often set none of these.
	if account, err := user.Current(); name == "" && err == nil {
		return account.Username
	}
	return name
}

// expand replaces ssh_config's common tokens and its ${NAME} variables.
func (c config) expand(h Host, text string) string {
	text = strings.NewReplacer("%%", "%", "%d", homedir.Of(c.getenv), "%h", h.HostName, "%n", h.Alias,
		"%p", strconv.Itoa(h.Port), "%r", h.User, "%u", c.localUser()).Replace(text)
	return regexp.MustCompile(`\$\{\w+\}`).ReplaceAllStringFunc(text, func(name string) string { return c.getenv(strings.Trim(name, "${}")) })
}
