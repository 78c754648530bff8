//go:build linux && long

package long

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/compute"
)

// sshPort is on the loopback of the tests' own network namespace.
const sshPort = "2222"

// workstation is a guest that stands for a user's own machine.
type workstation struct{ *lab }

func TestTheSandboxRunsOnACgroupV2Host(t *testing.T) {
	w := bootWorkstation(t, newLab(t))
	contains(t, w.root(t, "stat -fc %T /sys/fs/cgroup"), "cgroup2fs")
	// So whatever has these on a cluster's node has loaded them itself.
	loaded := w.root(t, listModules)
	for _, module := range clusterModules() {
		if strings.Contains(loaded, module) {
			t.Errorf("the stock image loads %s", module)
		}
	}
	w.root(t, "dpkg --install /mnt/packages/*.deb")
	contains(t, w.root(t, "! kcl sandbox up 2>&1"), "modprobe br_netfilter")
	w.root(t, "modprobe br_netfilter")
	before := w.root(t, hostState)
	w.root(t, "kcl sandbox up")

	const kcl = `eval "$(kcl sandbox env)"; kcl `
	n := node{w.lab, func(script string) []string {
		return asRoot(kcl + "ssh node-0 -- " + quote("sudo sh -ec "+quote(script)))
	}}
	w.create(t, asRoot(kcl+createArguments+" /mnt/vm.yaml")...)
	n.isReady(t)
	contains(t, n.run(t, "cloud-init status; cat /proc/1/cgroup"), "status: done", "0::/init.scope")
	n.confinesAPod(t, "limited")
	contains(t, w.root(t, "cat /proc/$(pidof kube-apiserver)/cgroup"), "/server-", "/kubepods.slice/")
	contains(t, n.run(t, "mknod /dev/disk0 b "+w.root(t, "stat -c '%Hr %Lr' /dev/vda")+"; ! head -c1 /dev/disk0 2>&1"), "Operation not permitted")

	w.root(t, "kcl sandbox down")
	if after := w.root(t, hostState); after != before {
		t.Errorf("the sandbox found its host with\n%s\nand left it with\n%s", before, after)
	}
}

// hostState prints what a sandbox or its kubelet might leave changed. systemd's own cgroups come and go.
const hostState = `ls -d /sys/fs/cgroup/*/ | grep -v '\.mount/$'; ls /sys/class/net; swapon --show=NAME; pidof kubelet etcd; ` +
	`grep ' /sys/fs/cgroup ' /proc/mounts; ` +
	`sysctl vm.overcommit_memory kernel.panic kernel.panic_on_oops kernel.keys.root_maxkeys net.ipv4.ip_forward`

func bootWorkstation(t *testing.T, l *lab) workstation {
	t.Helper()
	w := workstation{l}
	l.run(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
	key, err := os.ReadFile(l.path("key.pub"))
	check(t, err)
	config, err := json.Marshal(object{"ssh_authorized_keys": []string{string(key)}, "mounts": [][]string{{"LABEL=supplies", "/mnt"}}})
	check(t, err)
	drive, err := configDrive(
		compute.Server{ID: uuid.NewString(), Name: "workstation", Hostname: "workstation", UserData: fmt.Appendf(nil, "#cloud-config\n%s\n", config)},
		object{
			"links":    []object{{"id": "nic", "type": "phy", "ethernet_mac_address": workstationMAC}},
			"networks": []object{{"id": "network0", "type": "ipv4_dhcp", "link": "nic"}},
		})
	check(t, err)
	// The fabric would take the addresses that the guest's own sandbox needs.
	g, err := l.image.boot(t.Context(), hardware{dir: l.path("workstation"), configDrive: drive, devices: append(disk(w.packSupplies(t)),
		"-netdev", "user,id=nic,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:"+sshPort+"-:22",
		"-device", "virtio-net-pci,netdev=nic,romfile=,mac="+workstationMAC,
	)})
	check(t, err)
	t.Cleanup(g.cutPower)
	l.holdOnFailure(t)
	var console []byte
	eventually(t, func() string {
		check(t, g.ended())
		// Until QEMU has made the log, it counts as empty.
		if console, _ = os.ReadFile(l.path("workstation/" + consoleFile)); !bytes.Contains(console, []byte("Datasource DataSource")) {
			return "the last words of cloud-init"
		}
		return ""
	})
	contains(t, string(console), "Datasource DataSourceConfigDrive")
	return w
}

const workstationMAC = "52:54:00:00:00:01"

// packSupplies returns a disk with kcl, a full sandbox cache, and the packages that the sandbox needs.
func (w workstation) packSupplies(t *testing.T) string {
	t.Helper()
	check(t, os.MkdirAll(w.path("supplies/cache"), 0o755))
	w.write(t, "supplies/vm.yaml", clusterFile)
	w.run(t, "cp", "--recursive", "kcl", w.image.packages, "supplies")
	stamps, err := filepath.Glob(filepath.Join(w.sandboxCache, "*", "stamp"))
	check(t, err)
	for _, stamp := range stamps {
		w.run(t, "cp", "--archive", filepath.Dir(stamp), "supplies/cache")
	}
	w.run(t, "mke2fs", "-q", "-t", "ext4", "-L", "supplies", "-E", "lazy_itable_init=0", "-d", "supplies", "supplies.raw", "64G")
	check(t, os.RemoveAll(w.path("supplies")))
	return w.path("supplies.raw")
}

// root runs a script as root, and demands success.
func (w workstation) root(t *testing.T, script string) string {
	t.Helper()
	return w.run(t, asRoot(script)...)
}

func asRoot(script string) []string {
	return []string{
		"ssh", "-F", "none", "-i", "key", "-p", sshPort, "-o", "IdentitiesOnly=yes", "-o", "BatchMode=yes", "-o", "ConnectTimeout=60",
		"-o", "UserKnownHostsFile=known_hosts", "-o", "StrictHostKeyChecking=accept-new", "debian@127.0.0.1",
		"sudo --set-home sh -c " + quote("export PATH=$PATH:/mnt KCL_SANDBOX_CACHE=/mnt/cache; "+script),
	}
}
