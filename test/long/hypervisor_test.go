//go:build linux && long

package long

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/machine/fabric"
)

// The two links in QEMU's network namespace.
const (
	tapLink  = "tap"
	portLink = "port"
)

// hypervisor runs the servers of the sandbox's APIs as guests, on the sandbox's fabric.
type hypervisor struct {
	*fabric.Fabric
	image image
	dir   string

	mu      sync.Mutex
	servers map[string]server
}

type server struct {
	*guest
	portID string
}

func (h *hypervisor) Start(ctx context.Context, s compute.Server) error {
	if len(s.PortIDs) != 1 {
		return fmt.Errorf("a guest has one port, and %s has %d", s.Name, len(s.PortIDs))
	}
	nic, known := h.NIC(s.PortIDs[0])
	if !known {
		return fmt.Errorf("port %s is not in the topology", s.PortIDs[0])
	}
	drive, err := configDrive(s, networkData(nic))
	if err != nil {
		return err
	}
	g, err := h.image.boot(ctx, hardware{
		dir: filepath.Join(h.dir, s.ID), configDrive: drive, ownNetwork: true,
		devices: []string{
			"-uuid", s.ID,
			"-netdev", "tap,id=nic,script=no,downscript=no,ifname=" + tapLink,
			"-device", "virtio-net-pci,netdev=nic,romfile=,mac=" + nic.Port.MAC,
		},
	})
	if err != nil {
		return err
	}
	h.mu.Lock()
	h.servers[s.ID] = server{g, nic.Port.ID}
	h.mu.Unlock()
	if err := h.Plug(ctx, nic.Port.ID, g.process.Pid, portLink); err != nil {
		return errors.Join(err, g.ended())
	}
	return bridgeTap(ctx, g, nic.MTU)
}

// bridgeTap joins the guest's tap to its port.
func bridgeTap(ctx context.Context, g *guest, mtu int) error {
	namespace, err := netns.GetFromPid(g.process.Pid)
	if err != nil {
		return err
	}
	defer namespace.Close()
	links, err := netlink.NewHandleAt(namespace)
	if err != nil {
		return err
	}
	defer links.Close()
	tap, err := awaitTap(ctx, g, links)
	if err != nil {
		return err
	}
	port, err := links.LinkByName(portLink)
	if err != nil {
		return err
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name = "bridge"
	return errors.Join(
		// The bridge would keep for itself the frames for a link's address, and this one has the guest's.
		links.LinkSetHardwareAddr(port, net.HardwareAddr{0xfe, 0, 0, 0, 0, 1}),
		links.LinkSetMTU(tap, mtu), links.LinkAdd(bridge),
		links.LinkSetMaster(tap, bridge), links.LinkSetMaster(port, bridge),
		links.LinkSetUp(tap), links.LinkSetUp(port), links.LinkSetUp(bridge),
	)
}

func awaitTap(ctx context.Context, g *guest, links *netlink.Handle) (netlink.Link, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		tap, err := links.LinkByName(tapLink)
		if err == nil {
			return tap, nil
		}
		select {
		case <-g.off:
			return nil, g.ended()
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for QEMU to make its tap: %w", err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (*hypervisor) SetPorts(context.Context, string, []string) error {
	return errors.New("a guest keeps the one port that it has booted with")
}

func (h *hypervisor) Stop(_ context.Context, id string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, known := h.servers[id]
	if !known {
		return nil
	}
	s.cutPower()
	delete(h.servers, id)
	return h.Unplug(s.portID)
}

func (h *hypervisor) Destroy(ctx context.Context, id string) error {
	return errors.Join(h.Stop(ctx, id), os.RemoveAll(filepath.Join(h.dir, id)))
}

func (h *hypervisor) Running(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, known := h.servers[id]
	return known && s.running()
}

func (h *hypervisor) Console(id string) ([]byte, error) {
	log, err := os.ReadFile(filepath.Join(h.dir, id, consoleFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return log, err
}

func (h *hypervisor) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.servers {
		s.cutPower()
	}
	return h.Fabric.Close()
}

type object = map[string]any

func configDrive(s compute.Server, network object) (map[string][]byte, error) {
	meta := object{"uuid": s.ID, "name": s.Name, "hostname": s.Hostname}
	if len(s.Metadata) > 0 {
		meta["meta"] = s.Metadata
	}
	metaJSON, metaErr := json.Marshal(meta)
	networkJSON, networkErr := json.Marshal(network)
	return map[string][]byte{
		"openstack/latest/meta_data.json":    metaJSON,
		"openstack/latest/network_data.json": networkJSON,
		"openstack/latest/user_data":         s.UserData,
	}, errors.Join(metaErr, networkErr)
}

// networkData gives a fixed address, since the fabric has no DHCP.
func networkData(nic fabric.NIC) object {
	resolvers := []object{{"type": "dns", "address": compute.External{}.ServiceAddress()}}
	return object{
		"links": []object{{"id": "tap0", "type": "ovs", "vif_id": nic.Port.ID, "ethernet_mac_address": nic.Port.MAC, "mtu": nic.MTU}},
		"networks": []object{{
			"id": "network0", "type": "ipv4", "link": "tap0", "network_id": nic.Port.NetworkID,
			"ip_address": nic.Port.Address, "netmask": net.IP(net.CIDRMask(nic.Subnet.CIDR.Bits(), 32)).String(),
			"routes":   []object{{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": nic.Subnet.Gateway}},
			"services": resolvers,
		}},
		"services": resolvers,
	}
}
