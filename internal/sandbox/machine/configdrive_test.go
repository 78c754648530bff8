//go:build linux

package machine

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/machine/fabric"
)

func TestConfigDrive(t *testing.T) {
	address := netip.MustParseAddr
	nics := []fabric.NIC{{
		Port:   compute.Port{ID: "p0", NetworkID: "n0", MAC: "fa:16:3e:00:00:01", Address: address("10.0.0.5")},
		Subnet: compute.Subnet{CIDR: netip.MustParsePrefix("10.0.0.0/24"), Gateway: address("10.0.0.1"), DNS: []netip.Addr{address("203.0.113.2")}},
		MTU:    1450,
	}, {
		Port:   compute.Port{ID: "p1", NetworkID: "n1", MAC: "fa:16:3e:00:00:02", Address: address("10.1.0.5")},
		Subnet: compute.Subnet{CIDR: netip.MustParsePrefix("10.1.0.0/20"), Gateway: address("10.1.0.1"), DNS: []netip.Addr{address("10.1.0.2")}},
		MTU:    1400,
	}}
	server := compute.Server{ID: "id", Name: "Node 0", Hostname: "node-0", Zone: "nova", UserData: []byte{0x1f, 0x8b}, Metadata: map[string]string{"k": "v"}}
	dir := t.TempDir()
	must(t, writeConfigDrive(dir, server, nics))
	latest := filepath.Join(dir, "openstack", "latest")

	assertJSON(t, filepath.Join(latest, "meta_data.json"),
		`{"uuid": "id", "name": "Node 0", "hostname": "node-0", "availability_zone": "nova", "launch_index": 0, "meta": {"k": "v"}}`)
	assertJSON(t, filepath.Join(latest, "network_data.json"), `{
		"links": [
			{"id": "tap0", "type": "phy", "vif_id": "p0", "ethernet_mac_address": "fa:16:3e:00:00:01", "mtu": 1450},
			{"id": "tap1", "type": "phy", "vif_id": "p1", "ethernet_mac_address": "fa:16:3e:00:00:02", "mtu": 1400}],
		"networks": [
			{"id": "network0", "type": "ipv4", "link": "tap0", "network_id": "n0", "ip_address": "10.0.0.5", "netmask": "255.255.255.0",
			 "routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "10.0.0.1"}],
			 "services": [{"type": "dns", "address": "203.0.113.2"}]},
			{"id": "network1", "type": "ipv4", "link": "tap1", "network_id": "n1", "ip_address": "10.1.0.5", "netmask": "255.255.240.0",
			 "routes": [],
			 "services": [{"type": "dns", "address": "10.1.0.2"}]}],
		"services": [{"type": "dns", "address": "203.0.113.2"}, {"type": "dns", "address": "10.1.0.2"}]}`)
	if got, err := os.ReadFile(filepath.Join(latest, "user_data")); string(got) != string(server.UserData) {
		t.Errorf("user_data is %q, %v", got, err)
	}
}

func TestGivenConfigDriveIsUsedAsItIs(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "drive")
	must(t, writeConfigDrive(dir, compute.Server{ID: "id", UserData: []byte("old")}, nil))
	given := map[string][]byte{"openstack/2018-08-27/meta_data.json": []byte(`{"uuid": "given"}`)}
	must(t, writeConfigDrive(dir, compute.Server{ID: "id", ConfigDrive: given}, nil))
	assertJSON(t, filepath.Join(dir, "openstack/2018-08-27/meta_data.json"), `{"uuid": "given"}`)
	if _, err := os.Stat(filepath.Join(dir, "openstack/latest")); err == nil {
		t.Error("the drive holds more than it was given")
	}
	if writeConfigDrive(dir, compute.Server{ConfigDrive: map[string][]byte{"../beside": nil}}, nil) == nil {
		t.Error("a file was written outside the drive")
	}
}

func assertJSON(t *testing.T, path, wantText string) {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	var got, want any
	must(t, json.Unmarshal(text, &got))
	must(t, json.Unmarshal([]byte(wantText), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s:\n%s", filepath.Base(path), diff)
	}
}
