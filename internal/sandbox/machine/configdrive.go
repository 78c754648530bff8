//go:build linux

package machine

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/kdomanski/iso9660"

	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/machine/fabric"
)

const configDriveLabel = "config-2"

type metaData struct {
	UUID        string            `json:"uuid"`
	Name        string            `json:"name"`
	Hostname    string            `json:"hostname"`
	Zone        string            `json:"availability_zone"`
	LaunchIndex int               `json:"launch_index"`
	Meta        map[string]string `json:"meta,omitempty"`
}

type networkData struct {
	Links    []linkData    `json:"links"`
	Networks []addressData `json:"networks"`
	Services []serviceData `json:"services"`
}

type linkData struct {
	ID     string `json:"id"`
	Type   string `json:"type"`
	PortID string `json:"vif_id"`
	MAC    string `json:"ethernet_mac_address"`
	MTU    int    `json:"mtu"`
}

type addressData struct {
	ID        string        `json:"id"`
	Type      string        `json:"type"`
	Link      string        `json:"link"`
	NetworkID string        `json:"network_id"`
	Address   netip.Addr    `json:"ip_address"`
	Netmask   string        `json:"netmask"`
	Routes    []routeData   `json:"routes"`
	Services  []serviceData `json:"services"`
}

type routeData struct {
	Network string     `json:"network"`
	Netmask string     `json:"netmask"`
	Gateway netip.Addr `json:"gateway"`
}

type serviceData struct {
	Type    string     `json:"type"`
	Address netip.Addr `json:"address"`
}

// writeConfigDrive lays out in dir the server's own drive, or else what Nova would put on one.
func writeConfigDrive(dir string, s compute.Server, nics []fabric.NIC) error {
	if s.ConfigDrive != nil {
		return copyConfigDrive(dir, s.ConfigDrive)
	}
	latest := filepath.Join(dir, "openstack", "latest")
	if err := errors.Join(os.RemoveAll(latest), os.MkdirAll(latest, 0o700)); err != nil {
		return err
	}
	if len(s.UserData) > 0 {
		if err := os.WriteFile(filepath.Join(latest, "user_data"), s.UserData, 0o600); err != nil {
			return err
		}
	}
	meta := metaData{UUID: s.ID, Name: s.Name, Hostname: s.Hostname, Zone: s.Zone, Meta: s.Metadata}
	return errors.Join(
		writeJSON(filepath.Join(latest, "meta_data.json"), meta),
		writeJSON(filepath.Join(latest, "network_data.json"), describeNetwork(nics)),
	)
}

func copyConfigDrive(dir string, files map[string][]byte) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	for name, content := range files {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("%q is not a path on a drive", name)
		}
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// writeISO packs a config drive as the ISO 9660 image from which the Cinder CSI driver learns its server's ID.
func writeISO(dir, path string) (err error) {
	writer, err := iso9660.NewWriter()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Cleanup()) }()
	if err := writer.AddLocalDirectory(dir, "/"); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(writer.WriteTo(file, configDriveLabel), file.Close())
}

func describeNetwork(nics []fabric.NIC) networkData {
	data := networkData{Links: []linkData{}, Networks: []addressData{}, Services: []serviceData{}}
	routed := false
	for i, nic := range nics {
		link := linkData{ID: fmt.Sprintf("tap%d", i), Type: "phy", PortID: nic.Port.ID, MAC: nic.Port.MAC, MTU: nic.MTU}
		data.Links = append(data.Links, link)
		if !nic.Subnet.CIDR.IsValid() {
			continue
		}
		address := addressData{
			ID:        fmt.Sprintf("network%d", i),
			Type:      "ipv4",
			Link:      link.ID,
			NetworkID: nic.Port.NetworkID,
			Address:   nic.Port.Address,
			Netmask:   net.IP(net.CIDRMask(nic.Subnet.CIDR.Bits(), 32)).String(),
			Routes:    []routeData{},
			Services:  resolvers(nic.Subnet),
		}
		// With two default routes, answers could leave by a port that may not send them.
		if !routed && nic.Subnet.Gateway.IsValid() {
			address.Routes = []routeData{{Network: "0.0.0.0", Netmask: "0.0.0.0", Gateway: nic.Subnet.Gateway}}
			routed = true
		}
		data.Networks = append(data.Networks, address)
		for _, service := range address.Services {
			if !slices.Contains(data.Services, service) {
				data.Services = append(data.Services, service)
			}
		}
	}
	return data
}

func resolvers(subnet compute.Subnet) []serviceData {
	services := []serviceData{}
	for _, address := range subnet.DNS {
		services = append(services, serviceData{Type: "dns", Address: address})
	}
	return services
}
