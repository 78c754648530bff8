package sshconfig

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/inventory"
)

// Write writes the cluster's key and host keys in OpenSSH's formats, in the
// state's folder, and returns an ssh_config that uses them.
func Write(c *existing.Cluster) (string, error) {
	first := c.Clients.Nodes[0]
	if _, err := c.Clients.Reachable(first); err != nil {
		return "", err
	}
	keyPath, err := c.Store.WriteFile("ssh/id_ed25519", []byte(c.Store.Cluster().SSHKey.Private))
	if err != nil {
		return "", err
	}
	hostsPath, err := c.Store.WriteFile("ssh/known_hosts", []byte(KnownHosts(c)))
	if err != nil {
		return "", err
	}
	var config strings.Builder
	host := func(name string, address netip.Addr, user, jump string) {
		fmt.Fprintf(&config, "Host %s\n  HostName %s\n  HostKeyAlias %[1]s\n  User %[3]s\n", name, address, user)
		fmt.Fprintf(&config, "  IdentityFile %s\n  IdentitiesOnly yes\n", sshPath(keyPath))
		fmt.Fprintf(&config, "  UserKnownHostsFile %s\n  StrictHostKeyChecking yes\n", sshPath(hostsPath))
		if jump != "" {
			fmt.Fprintf(&config, "  ProxyJump %s\n", jump)
		}
	}
	var bastion string
	if c.Clients.Bastion != nil {
		bastion = BastionAlias(c)
	}
	gateway := first.Server
	if !first.IsExposed() {
		gateway = gatewayAlias(c)
		host(gateway, c.Store.Address(), first.Distro.User, bastion)
	}
	for _, m := range c.Clients.Nodes {
		switch {
		case !m.DialAddress().IsValid():
		case m.IsExposed():
			host(m.Server, m.DialAddress(), m.Distro.User, bastion)
		default:
			host(m.Server, m.DialAddress(), m.Distro.User, gateway)
		}
	}
	return config.String() + bastionConfig(c, hostsPath), nil
}

func KnownHosts(c *existing.Cluster) string {
	var text strings.Builder
	for _, m := range c.Clients.Nodes {
		for _, key := range c.Store.Node(m.Name).AcceptedHostKeys() {
			fmt.Fprintln(&text, m.Server, key)
			if m.ControlPlane && !m.IsExposed() {
				fmt.Fprintln(&text, gatewayAlias(c), key)
			}
		}
	}
	if key := c.Store.Cluster().Spec.Access.Bastion.HostKey; key != "" {
		fmt.Fprintln(&text, BastionAlias(c), key)
	}
	return text.String()
}

// gatewayAlias stands for whichever control-plane node the cluster's address leads to.
func gatewayAlias(c *existing.Cluster) string { return c.Store.Cluster().Name + "-control-plane" }

func BastionAlias(c *existing.Cluster) string { return c.Store.Cluster().Name + "-bastion" }

func bastionConfig(c *existing.Cluster, hostsPath string) (config string) {
	b := c.Store.Cluster().Spec.Access.Bastion
	if c.Clients.Bastion == nil {
		return ""
	}
	config = fmt.Sprintf("Host %s\n  HostName %s\n  Port %d\n  User %s\n  StrictHostKeyChecking yes\n", BastionAlias(c), b.Host, cmp.Or(b.Port, inventory.SSHPort), b.User)
	if b.IdentityFile != "" {
		config += fmt.Sprintf("  IdentityFile %s\n", sshPath(b.IdentityFile))
	}
	if b.HostKey != "" {
		config += fmt.Sprintf("  HostKeyAlias %s\n  UserKnownHostsFile %s\n", BastionAlias(c), sshPath(hostsPath))
	}
	return config
}

func sshPath(path string) string {
	return `"` + strings.NewReplacer(`%`, `%%`, `"`, `\"`).Replace(filepath.ToSlash(path)) + `"`
}
