//go:build linux && e2e

package machine

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/kcl/internal/testkit/sealed"
)

func TestLifeOfAServer(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd, name: here")
	h, g := openHost(t, dir), newGuest(t)
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The caller's thread ends here, and the server must not.
		started <- h.Start(t.Context(), g.spec)
	}()
	must(t, <-started)
	first := g.awaitBoot("")
	checkFirstBoot(g)
	checkIsolation(g)
	if console, err := h.Console(serverID); !strings.Contains(string(console), "hello from user-data") {
		t.Errorf("the console lacks the output of runcmd (error: %v)", err)
	}

	g.expect("touch /root/kept /run/lost /var/lib/kubelet/kept; ip link add lost type bridge; logger last words; echo ok", "ok")
	_, _ = g.try("systemctl reboot") // The connection may not live to tell.
	eventually(t, "the reboot", func() error {
		if !h.Running(serverID) {
			t.Fatal("a rebooting server is not running")
		}
		_, err := g.try("test ! -e /run/lost")
		return err
	})
	second := g.awaitBoot(first)
	g.expect("ls /root/kept /var/lib/kubelet/kept", "/root/kept\n/var/lib/kubelet/kept")
	g.expect("ip link show lost", "does not exist")
	g.expect("journalctl --boot=-1 --identifier=debian --identifier=root", "last words")

	must(t, h.Stop(t.Context(), serverID))
	if found := processesOf(h.claim); h.Running(serverID) || len(found) > 0 {
		t.Fatalf("a stopped server runs: %v", found)
	}
	must(t, h.Start(t.Context(), g.spec))
	g.awaitBoot(second)
	g.expect("test -e /root/kept && echo kept", "kept")

	_, _ = g.try("systemctl poweroff")
	eventually(t, "the power-off", func() error {
		if h.Running(serverID) {
			return errors.New("it is running")
		}
		return nil
	})
	must(t, h.Destroy(t.Context(), serverID))
	must(t, h.Destroy(t.Context(), serverID))
	if disks, err := os.ReadDir(h.claim.disks(dir)); err != nil || len(disks) > 0 {
		t.Errorf("after Destroy there are the disks %v, %v", disks, err)
	}
}

func checkFirstBoot(g guest) {
	g.expect("systemctl is-system-running --wait || systemctl --failed", "running")
	g.expect("systemctl show --property=DefaultTimeoutStopUSec", "=10s")
	g.expect("cloud-init status", "status: done")
	g.expect("cat /var/lib/cloud/data/instance-id; hostname", serverID+"\nnode-0")
	g.expect("ip -oneline link show eth0", "mtu 1450")
	g.expect("ip route show default", "via 10.0.0.1")
	g.expect("cat /run/systemd/resolve/resolv.conf", "nameserver 203.0.113.2")
	g.expect("timeout 2 getent hosts nowhere.example; echo status $?", "status 2")
}

func checkIsolation(g guest) {
	g.expect("sysctl net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1 >/dev/null && echo set", "set")
	g.expect("test -w /proc/sys/vm/swappiness || test -w /sys/kernel/profiling || echo read-only", "read-only")
	g.expect("findmnt -no FSROOT /proc/sys/vm/overcommit_memory", "/private/overcommit_memory")
	g.expect("cd /var/lib/containerd; mkdir l u w m; mount -t overlay o -o lowerdir=l,upperdir=u,workdir=w m && echo nested", "nested")
	g.expect("setpriv --dump | grep 'bounding set' | grep -c -e sys_module -e sys_time", "0")
	// No driver has major 60, so without the filter this would be "No such device".
	g.expect("mknod /dev/nothing b 60 0; head -c1 /dev/nothing", "Operation not permitted")
	g.expect("mknod /dev/hosts-loop b 7 255; head -c0 /dev/hosts-loop", "Operation not permitted")
}

func TestCloseLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	h, g := openHost(t, dir), newGuest(t)
	broken := g.spec
	broken.ID, broken.Image = "broken", "empty"
	assertFails(t, h.Start(t.Context(), broken), "/lib/systemd/systemd: no such file")
	must(t, h.Start(t.Context(), g.spec))
	if len(processesOf(h.claim)) == 0 {
		t.Fatal("the server has no processes")
	}
	_, err := Open(t.Context(), Config{Dir: t.TempDir()})
	assertFails(t, err, "another sandbox is running")
	must(t, h.Close())
	assertNothingLeft(t, dir, h.claim)
	assertFails(t, h.Start(t.Context(), g.spec), "shut down")
}

func TestCleanAfterKill(t *testing.T) {
	const dirVariable = "KCL_TEST_VICTIM_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		must(t, openHost(t, dir).Start(t.Context(), newGuest(t).spec))
		time.Sleep(patience)
		t.Fatal("nobody killed this process")
	}
	runtime.LockOSThread() // The victim's parent-death signal follows the thread.
	defer runtime.UnlockOSThread()
	dir := t.TempDir()
	victim := sealed.Again("-test.run=^" + t.Name() + "$")
	victim.Env = append(victim.Env, dirVariable+"="+dir, "TMPDIR="+t.TempDir())
	victim.Stdout, victim.Stderr = os.Stdout, os.Stderr
	must(t, victim.Start())
	t.Cleanup(func() { _, _ = victim.Process.Kill(), Clean(dir) })
	var c claim
	eventually(t, "systemd to start services", func() (err error) {
		if c, err = readClaim(filepath.Join(dir, claimFile)); err == nil && len(processesOf(c)) < 3 {
			return errors.New("too few processes")
		}
		return err
	})

	must(t, victim.Process.Signal(syscall.SIGKILL))
	assertFails(t, victim.Wait(), "killed")
	eventually(t, "the server to die with its Host", func() error {
		if found := processesOf(c); len(found) > 0 {
			return errors.New(strings.Join(found, " "))
		}
		return nil
	})
	must(t, Clean(dir))
	assertNothingLeft(t, dir, c)
}
