//go:build linux

package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
)

const (
	// initrdPath is the executable, in an image that has one, that runs before systemd and then execs it.
	initrdPath = "/usr/lib/initrd/init"
	leasesDir  = "/run/systemd/network"
)

// firstCommand returns the command that the server's first process becomes. An image with an
// initrd has no cloud-init, and so gets here what DHCP and the metadata service would tell it.
func firstCommand() ([]string, error) {
	if _, err := os.Stat(initrdPath); errors.Is(err, fs.ErrNotExist) {
		return []string{systemdPath}, nil
	}
	var meta metaData
	var network networkData
	latest := filepath.Join(configDrivePath, "openstack", "latest")
	err := errors.Join(
		readJSON(filepath.Join(latest, "meta_data.json"), &meta),
		readJSON(filepath.Join(latest, "network_data.json"), &network))
	if err != nil {
		return nil, fmt.Errorf("read the config drive: %w", err)
	}
	if err := writeLeases(leasesDir, network); err != nil {
		return nil, fmt.Errorf("give the server its addresses: %w", err)
	}
	return []string{initrdPath, meta.Hostname, filepath.Join(latest, "user_data")}, nil
}

// writeLeases configures systemd-networkd, under names that sort after any file of the user's.
func writeLeases(dir string, network networkData) error {
	errs := []error{os.MkdirAll(dir, 0o755)}
	for _, link := range network.Links {
		errs = append(errs, os.WriteFile(filepath.Join(dir, "zz-lease-"+link.ID+".network"), []byte(lease(link, network.Networks)), 0o644))
	}
	return errors.Join(errs...)
}

func lease(link linkData, addresses []addressData) string {
	var text strings.Builder
	// Waiting for a router advertisement would hold up every boot.
	fmt.Fprintf(&text, "[Match]\nMACAddress=%s\n[Link]\nMTUBytes=%d\n[Network]\nIPv6AcceptRA=no\nLinkLocalAddressing=no\n", link.MAC, link.MTU)
	for _, a := range addresses {
		if a.Link != link.ID {
			continue
		}
		bits, _ := net.IPMask(net.ParseIP(a.Netmask).To4()).Size()
		fmt.Fprintf(&text, "Address=%s/%d\n", a.Address, bits)
		for _, route := range a.Routes {
			fmt.Fprintf(&text, "Gateway=%s\n", route.Gateway)
		}
		for _, service := range a.Services {
			fmt.Fprintf(&text, "DNS=%s\n", service.Address)
		}
	}
	return text.String()
}

func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
