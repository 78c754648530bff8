package existing

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/inventory"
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
		bastion, bastionConfig = c.BastionAlias(), c.bastionConfig(hostsPath)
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

func (c *Cluster) bastionConfig(hostsPath string) string {
	b := c.Store.Cluster().Spec.Access.Bastion
	config := fmt.Sprintf("Host %s\n  HostName %s\n  Port %d\n  User %s\n  StrictHostKeyChecking yes\n", c.BastionAlias(), b.Host, cmp.Or(b.Port, inventory.SSHPort), b.User)
	if b.IdentityFile != "" {
		config += fmt.Sprintf("  IdentityFile %s\n", quotePath(b.IdentityFile))
	}
	if b.HostKey != "" {
		config += fmt.Sprintf("  HostKeyAlias %s\n  UserKnownHostsFile %s\n", c.BastionAlias(), quotePath(hostsPath))
	}
	return config
}

func quotePath(path string) string {
	return `"` + strings.NewReplacer(`%`, `%%`, `"`, `\"`).Replace(filepath.ToSlash(path)) + `"`
}
