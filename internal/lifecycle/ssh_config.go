package lifecycle

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
)

// SSHConfig writes the cluster's key and host keys in OpenSSH's formats, in the
// state's folder, and returns an ssh_config that uses them.
func (c *Cluster) SSHConfig() (string, error) {
	first := c.machines[0]
	if _, err := c.reach(first); err != nil {
		return "", err
	}
	keyPath, err := c.store.WriteFile("ssh/id_ed25519", []byte(c.store.Cluster().SSHKey.Private))
	if err != nil {
		return "", err
	}
	hostsPath, err := c.store.WriteFile("ssh/known_hosts", []byte(c.knownHosts()))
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
	if c.bastion != nil {
		bastion = c.bastionAlias()
	}
	gateway := first.Server
	if !first.exposed() {
		gateway = c.gatewayAlias()
		host(gateway, c.store.Address(), first.os.User, bastion)
	}
	for _, m := range c.machines {
		switch {
		case !m.address().IsValid():
		case m.exposed():
			host(m.Server, m.address(), m.os.User, bastion)
		default:
			host(m.Server, m.address(), m.os.User, gateway)
		}
	}
	return config.String() + c.bastionConfig(hostsPath), nil
}

func (c *Cluster) knownHosts() string {
	var text strings.Builder
	for _, m := range c.machines {
		for _, key := range c.store.Node(m.Name).AcceptedHostKeys() {
			fmt.Fprintln(&text, m.Server, key)
			if m.ControlPlane && !m.exposed() {
				fmt.Fprintln(&text, c.gatewayAlias(), key)
			}
		}
	}
	if key := c.store.Cluster().Spec.Access.Bastion.HostKey; key != "" {
		fmt.Fprintln(&text, c.bastionAlias(), key)
	}
	return text.String()
}

// gatewayAlias stands for whichever control-plane node the cluster's address leads to.
func (c *Cluster) gatewayAlias() string { return c.store.Cluster().Name + "-control-plane" }

func (c *Cluster) bastionAlias() string { return c.store.Cluster().Name + "-bastion" }

func (c *Cluster) bastionConfig(hostsPath string) (config string) {
	b := c.store.Cluster().Spec.Access.Bastion
	if c.bastion == nil {
		return ""
	}
	config = fmt.Sprintf("Host %s\n  HostName %s\n  Port %d\n  User %s\n  StrictHostKeyChecking yes\n", c.bastionAlias(), b.Host, cmp.Or(b.Port, sshPort), b.User)
	if b.IdentityFile != "" {
		config += fmt.Sprintf("  IdentityFile %s\n", sshPath(b.IdentityFile))
	}
	if b.HostKey != "" {
		config += fmt.Sprintf("  HostKeyAlias %s\n  UserKnownHostsFile %s\n", c.bastionAlias(), sshPath(hostsPath))
	}
	return config
}

func sshPath(path string) string {
	return `"` + strings.NewReplacer(`%`, `%%`, `"`, `\"`).Replace(filepath.ToSlash(path)) + `"`
}
