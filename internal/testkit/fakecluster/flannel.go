package fakecluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"strings"
)

const (
	flannelEnv    = "/etc/sysconfig/flanneld"
	flannelSubnet = "/run/flannel/subnet.env"
	flannelPrefix = "/coreos.com/network/"
)

// FlannelEndpoints lists the etcd members that the server's flanneld is told of.
func (s *Server) FlannelEndpoints() (addresses []netip.Addr) {
	for endpoint := range strings.SplitSeq(s.Disk.Variable(flannelEnv, "FLANNEL_ETCD_ENDPOINTS"), ",") {
		if address := hostOf(endpoint); address.IsLoopback() {
			addresses = append(addresses, s.Address)
		} else {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// startFlannel is ready once the node can log in to etcd, has found the config there, and has a lease.
func startFlannel(e *Etcd, s *Server) (ready bool) {
	for _, address := range s.FlannelEndpoints() {
		data := dataVia(e.world.at(address))
		if data == nil || data.keys[flannelPrefix+"config"].value == "" || data.auth && data.users[s.Hostname] == nil {
			continue
		}
		subnet := chooseSubnet(data, s)
		data.put(leaseKey(subnet), fmt.Sprintf(`{"PublicIP":%q,"BackendType":"vxlan"}`, s.Address), int64(e.newID()))
		s.Disk.Write(flannelSubnet, 0o644, "FLANNEL_SUBNET="+subnet+"\n")
		s.Disk.Write("/var/lib/kcl/docker-bridge.env", 0o644, "")
		return true
	}
	return false
}

func leaseKey(subnet string) string {
	return flannelPrefix + "subnets/" + strings.ReplaceAll(subnet, "/", "-")
}

// chooseSubnet prefers the node's own lease, then the subnet that it last had, and then the first free one.
func chooseSubnet(data *etcdData, s *Server) string {
	leases := data.leases()
	for subnet, address := range leases {
		if address == s.Address {
			return subnet
		}
	}
	subnet := s.PodSubnet()
	for i := 1; subnet == "" || leases[subnet].IsValid(); i++ {
		subnet = fmt.Sprintf("10.244.%d.0/24", i)
	}
	return subnet
}

// PodSubnet is the subnet that flanneld has given the server in this boot, or empty.
func (s *Server) PodSubnet() string {
	return strings.TrimSpace(strings.TrimPrefix(s.Disk.Read(flannelSubnet), "FLANNEL_SUBNET="))
}

func (d *etcdData) leases() map[string]netip.Addr {
	leases := map[string]netip.Addr{}
	for key, stored := range d.keys {
		var lease struct{ PublicIP netip.Addr }
		if subnet, found := strings.CutPrefix(key, leaseKey("")); found && json.Unmarshal([]byte(stored.value), &lease) == nil {
			leases[strings.ReplaceAll(subnet, "-", "/")] = lease.PublicIP
		}
	}
	return leases
}

// FlannelLeases returns the address that holds each subnet.
func (e *Etcd) FlannelLeases() map[string]netip.Addr { return e.current.data.leases() }

// ExpireFlannelLeases removes every lease, as a long time without renewal does.
func (e *Etcd) ExpireFlannelLeases() {
	maps.DeleteFunc(e.current.data.keys, func(key string, _ etcdValue) bool { return strings.HasPrefix(key, leaseKey("")) })
}
