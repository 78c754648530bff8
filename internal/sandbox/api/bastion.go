package api

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/sandbox/api/rest"
)

const bastionName = "bastion"

// bastion is a server that the project's members had before any cluster, to reach the network office.
type bastion struct {
	serverID, address, hostKey, identityFile string
}

func (b *bastion) siteDefaults() map[string]any {
	return rest.Object{
		"network": rest.Object{"existing": officeName},
		"access": rest.Object{"bastion": rest.Object{
			"host": b.address, "user": "debian", "identityFile": b.identityFile, "hostKey": b.hostKey,
		}},
	}
}

// sshKey holds a key's halves as OpenSSH writes them.
type sshKey struct{ private, public string }

func newSSHKey() (sshKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return sshKey{}, err
	}
	block, privateErr := ssh.MarshalPrivateKey(private, "")
	wire, publicErr := ssh.NewPublicKey(public)
	if err := errors.Join(privateErr, publicErr); err != nil {
		return sshKey{}, err
	}
	return sshKey{string(pem.EncodeToMemory(block)), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(wire)))}, nil
}

func (c *Cloud) addBastion(member *insider, networkID string) (*bastion, error) {
	host, hostErr := newSSHKey()
	user, userErr := newSSHKey()
	if err := errors.Join(hostErr, userErr); err != nil {
		return nil, fmt.Errorf("make the bastion's keys: %w", err)
	}
	identityFile, err := c.writeFile(BastionKeyFile, []byte(user.private))
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(rest.Object{
		"ssh_keys":            rest.Object{"ed25519_private": host.private, "ed25519_public": host.public},
		"ssh_authorized_keys": []string{user.public},
	})
	if err != nil {
		return nil, err
	}
	port := c.addBastionPort(member, networkID)
	address := member.create(neutronPath+"floatingips", "floatingip", rest.Object{"floating_network_id": member.externalNetwork(), "port_id": port})
	server := member.addBastionServer(port, append([]byte("#cloud-config\n"), config...))
	return &bastion{serverID: server, address: address.FloatingIP, hostKey: host.public, identityFile: identityFile}, nil
}

func (c *Cloud) addBastionPort(member *insider, networkID string) string {
	port := rest.Object{"name": bastionName, "network_id": networkID}
	if !c.options.Network.NoPortSecurity {
		group := member.create(neutronPath+"security-groups", "security_group", rest.Object{"name": bastionName}).ID
		// Such a group allows SSH from the start.
		if !c.options.Network.EditedGroups {
			member.create(neutronPath+"security-group-rules", "security_group_rule", rest.Object{
				"security_group_id": group, "direction": "ingress", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22,
			})
		}
		port["port_security_enabled"], port["security_groups"] = true, []string{group}
	}
	return member.create(neutronPath+"ports", "port", port).ID
}

func (in *insider) addBastionServer(portID string, userData []byte) string {
	image := in.first("/image/v2/images?name=debian-12", "images").ID
	flavor := in.first(novaPath+"flavors/detail", "flavors")
	server := rest.Object{
		"name": bastionName, "flavorRef": flavor.ID, "imageRef": image,
		"networks": []rest.Object{{"port": portID}}, "config_drive": true, "user_data": userData,
	}
	if flavor.Disk == 0 {
		server["imageRef"], server["block_device_mapping_v2"] = "", []rest.Object{{
			"boot_index": 0, "source_type": "image", "uuid": image, "destination_type": "volume", "volume_size": 10, "delete_on_termination": true,
		}}
	}
	return in.create(novaPath+"servers", "server", server).ID
}

// Settled reports whether the servers that the cloud starts with are ACTIVE, or why one never will be.
func (c *Cloud) Settled() (bool, error) {
	if c.setupErr != nil || c.bastion == nil {
		return c.setupErr == nil, c.setupErr
	}
	member := c.insider(MemberCloud, "")
	var server made
	member.decode(member.call(http.MethodGet, novaPath+"servers/"+c.bastion.serverID, nil), "server", &server)
	if server.Status == "ERROR" {
		return false, fmt.Errorf("the bastion did not boot: %s", server.Fault.Message)
	}
	return server.Status == "ACTIVE", member.err
}

// BastionAddress returns the bastion's floating IP, if there is a bastion.
func (c *Cloud) BastionAddress() string {
	if c.bastion == nil {
		return ""
	}
	return c.bastion.address
}
