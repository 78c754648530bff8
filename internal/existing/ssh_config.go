package existing

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/node"
	"example.com/kcl/internal/openssh"
)

// WriteSSHConfig writes the cluster's SSH key and its host keys to the state directory, in OpenSSH's formats. It returns
// an ssh_config that uses them.
func (c *Cluster) WriteSSHConfig() (string, error) {
	record, first := c.Store.Cluster(), c.Clients.Nodes[0]
	if _, err := c.Clients.Reachable(first); err != nil {
		return "", err
	}
	keyPath, err := c.Store.Files().Write("ssh/id_ed25519", []byte(record.SSHKey.Private))
	if err != nil {
		return "", err
	}
	hostsPath, err := c.Store.Files().Write("ssh/known_hosts", []byte(c.knownHosts()))
	if err != nil {
		return "", err
	}
	var config strings.Builder
	host := func(name string, address netip.Addr, user, jump string) {
		fmt.Fprintf(&config, "Host %s\n  HostName %s\n  HostKeyAlias %[1]s\n  User %[3]s\n", name, address, user)
		fmt.Fprintf(&config, "  IdentityFile %s\n  IdentitiesOnly yes\n", quotePath(keyPath))
		fmt.Fprintf(&config, "  UserKnownHostsFile %s\n  StrictHostKeyChecking yes\n", quotePath(hostsPath))
		if jump != "" {
			fmt.Fprintf(&config, "  ProxyJump %s\n", jump)
		}
	}
	var bastion, bastionConfig string
	if record.Spec.Access.Bastion.Host != "" {
		bastion = c.BastionAlias()
		if bastionConfig, err = c.bastionConfig(hostsPath); err != nil {
			return "", err
		}
	}
	gateway := first.Server
	if !first.IsExposed() {
		gateway = c.gatewayAlias()
		host(gateway, c.Store.Address(), first.Distro.User, bastion)
	}
	for _, n := range c.Clients.Nodes {
		switch address := n.DialAddress(); {
		case !address.IsValid():
		case n.IsExposed():
			host(n.Server, address, n.Distro.User, bastion)
		default:
			host(n.Server, address, n.Distro.User, gateway)
		}
	}
	return config.String() + bastionConfig, nil
}

// SSHFilesAreStale reports whether WriteSSHConfig has written other keys than the state has now.
func (c *Cluster) SSHFilesAreStale() bool {
	key, keyErr := os.ReadFile(filepath.Join(c.Store.Dir(), "ssh", "id_ed25519"))
	hosts, _ := os.ReadFile(filepath.Join(c.Store.Dir(), "ssh", "known_hosts")) // One that cannot be read is written again.
	return !os.IsNotExist(keyErr) && (string(key) != c.Store.Cluster().SSHKey.Private || string(hosts) != c.knownHosts())
}

// knownHosts returns the host keys of the nodes and the bastion, as a known_hosts file.
func (c *Cluster) knownHosts() string {
	var text strings.Builder
	for _, n := range c.Clients.Nodes {
		for _, key := range c.Store.Node(n.Name).AcceptedHostKeys() {
			fmt.Fprintln(&text, n.Server, key)
			if n.ControlPlane && !n.IsExposed() {
				fmt.Fprintln(&text, c.gatewayAlias(), key)
			}
		}
	}
	if key := c.Store.Cluster().Spec.Access.Bastion.HostKey; key != "" {
		fmt.Fprintln(&text, c.BastionAlias(), key)
	}
	return text.String()
}

// gatewayAlias stands for whichever control-plane node the cluster's address leads to.
func (c *Cluster) gatewayAlias() string { return c.Store.Cluster().Name + "-control-plane" }

// BastionAlias is the bastion's name in the ssh_config.
func (c *Cluster) BastionAlias() string { return c.Store.Cluster().Name + "-bastion" }

// bastionConfig repeats what the user's own ssh_config says about the bastion and its jump hosts, because `ssh -F` does not read that file.
func (c *Cluster) bastionConfig(hostsPath string) (string, error) {
	settings := c.Store.Cluster().Spec.Access.Bastion
	route, err := node.BastionRoute(settings, c.Env.Getenv)
	if err != nil {
		return "", err
	}
	var config, jump string
	for i, host := range route {
		alias := fmt.Sprintf("%s-jump-%d", c.Store.Cluster().Name, i+1)
		if i == len(route)-1 {
			if alias = c.BastionAlias(); settings.HostKey != "" {
				host.HostKeyAlias, host.KnownHostsFiles = alias, []string{hostsPath}
			}
		}
		config, jump = config+hostBlock(alias, host, jump), alias
	}
	return config, nil
}

func hostBlock(alias string, host openssh.Host, jump string) string {
	block := fmt.Sprintf("Host %s\n  HostName %s\n  Port %d\n  StrictHostKeyChecking yes\n", alias, host.HostName, host.Port)
	set := func(keyword, value string) {
		if value != "" {
			block += "  " + keyword + " " + value + "\n"
		}
	}
	set("User", host.User)
	for _, path := range host.Files {
		set("IdentityFile", quotePath(path))
	}
	for _, path := range host.Certificates {
		set("CertificateFile", quotePath(path))
	}
	if host.Only {
		set("IdentitiesOnly", "yes")
	}
	if host.Agent != "" {
		set("IdentityAgent", quotePath(host.Agent))
	}
	var knownHosts []string
	for _, path := range host.KnownHostsFiles {
		knownHosts = append(knownHosts, quotePath(path))
	}
	set("HostKeyAlias", host.HostKeyAlias)
	set("UserKnownHostsFile", strings.Join(knownHosts, " "))
	set("ProxyJump", jump)
	return block
}

func quotePath(path string) string {
	return `"` + strings.NewReplacer(`%`, `%%`, `"`, `\"`).Replace(filepath.ToSlash(path)) + `"`
}
