//go:build linux

package install

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/spec"
)

func lookupOS(t *testing.T, name string) distro.OS {
	t.Helper()
	os, err := distro.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	return os
}

// runWith runs a script with only these mock commands on its PATH, and returns their calls.
func runWith(t *testing.T, script string, env, commands map[string]string) (calls string, err error) {
	t.Helper()
	dir := t.TempDir()
	for name, body := range commands {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho "+name+" \"$@\" >>calls\n"+body+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	out, err := cmd.CombinedOutput()
	noted, _ := os.ReadFile(filepath.Join(dir, "calls"))
	return string(noted) + string(out), err
}

func TestRockyGetsIPTablesAndTheRunningKernelsModules(t *testing.T) {
	host := Host{OS: lookupOS(t, distro.Rocky), Mirrors: spec.Mirrors{Packages: "https://mirror.example.org/{os}"}}
	calls, err := runWith(t, packagesScript, host.env(), map[string]string{
		"dnf": ": >installed", "modprobe": "[ -e installed ]", "sysctl": `[ "$1" != -n ]`,
		"uname": `[ "$1" = -m ] && echo aarch64 || echo 6.12.0-1.el10`,
	})
	for _, want := range []string{"baseurl=https://mirror.example.org/rocky/", "/BaseOS/aarch64/os/ iptables-nft kernel-modules-extra-6.12.0-1.el10\n", "sysctl -q -p"} {
		if err != nil || !strings.Contains(calls, want) {
			t.Errorf("want %q, got %v:\n%s", want, err, calls)
		}
	}
}

func TestNothingIsInstalledThatTheImageHas(t *testing.T) {
	for _, name := range distro.Names() {
		// A package manager is not among the mocks, so a call of one would fail.
		if calls, err := runWith(t, packagesScript, Host{OS: lookupOS(t, name)}.env(), map[string]string{"iptables": "", "sysctl": "", "sleep": ""}); err != nil {
			t.Errorf("%s: %v:\n%s", name, err, calls)
		}
	}
}

func TestMissingPackageIsNamed(t *testing.T) {
	for name, want := range map[string]string{distro.Flatcar: "this image lacks iptables", distro.Ubuntu: "could not install iptables"} {
		calls, err := runWith(t, packagesScript, Host{OS: lookupOS(t, name)}.env(), map[string]string{"apt-get": "exit 100", "uname": "echo 6.8", "sysctl": "", "sleep": ""})
		if err == nil || !strings.Contains(calls, want) {
			t.Errorf("%s: %v:\n%s", name, err, calls)
		}
	}
}

func TestSELinuxAndFirewalldAreChangedOnlyWhereTheyAreOn(t *testing.T) {
	for _, on := range []bool{true, false} {
		commands := map[string]string{"getenforce": "echo Disabled", "setenforce": "", "sed": "", "systemctl": "exit 1"}
		if on {
			commands["getenforce"], commands["systemctl"] = "echo Enforcing", ""
		}
		calls, err := runWith(t, redHatScript, nil, commands)
		if err != nil || strings.Contains(calls, "setenforce 0") != on || strings.Contains(calls, "/etc/selinux/config") != on ||
			strings.Contains(calls, "disable --now firewalld") != on {
			t.Errorf("on=%t: %v:\n%s", on, err, calls)
		}
	}
}

func TestUbuntuHasAnotherArchiveForArm(t *testing.T) {
	for arch, want := range map[string]string{"amd64": "http://m/ubuntu", "arm64": "http://m/ubuntu-ports"} {
		if got := (Host{OS: lookupOS(t, distro.Ubuntu), Arch: arch, Mirrors: spec.Mirrors{Packages: "http://m/{os}"}}).PackageMirror(); got != want {
			t.Errorf("%s: got %s", arch, got)
		}
	}
}

func TestRockyGetsTheStaticContainerd(t *testing.T) {
	for name, want := range map[string]string{distro.Rocky: "containerd-static-2.", distro.Ubuntu: "containerd-2."} {
		c := Catalog{Cluster: spec.Defaults(), Arch: "arm64", OS: lookupOS(t, name)}.Containerd()
		if !strings.HasPrefix(c.File, want) || !strings.HasSuffix(c.ChecksumURL, c.File+".sha256sum") {
			t.Errorf("%s: %s, checked by %s", name, c.File, c.ChecksumURL)
		}
	}
}

func TestOnlyAnSSHServerThatPunishesIsToldToSpareTheLoadBalancer(t *testing.T) {
	host := Host{OS: lookupOS(t, distro.Debian), SSHProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24"), netip.MustParsePrefix("10.0.1.0/24")}}
	for sshd, told := range map[string]bool{"echo persourcepenalties crash:90": true, "echo port 22": false, "exit 1": false} {
		calls, err := runWith(t, "set -- calls\n"+sshProxiesScript, host.env(), map[string]string{"sshd": sshd, "systemctl": ""})
		if err != nil || strings.Contains(calls, "PerSourcePenaltyExemptList 10.0.0.0/24,10.0.1.0/24\nsystemctl try-reload") != told {
			t.Errorf("%s: %v:\n%s", sshd, err, calls)
		}
	}
}

func TestAnOlderKernelsModulesComeFromTheVault(t *testing.T) {
	for name, want := range map[string]string{distro.Rocky: "baseurl=https://dl.rockylinux.org/vault/rocky/", distro.AlmaLinux: "baseurl=https://vault.almalinux.org/"} {
		host := Host{OS: lookupOS(t, name)}
		calls, err := runWith(t, host.liveSettings()+packagesScript, host.env(), map[string]string{
			"dnf": `case $* in *vault*) : >installed ;; *) exit 1 ;; esac`, "modprobe": "[ -e installed ]", "sysctl": `[ "$1" != -n ]`, "uname": "echo 6.12.0-1.el10",
		})
		if err != nil || !strings.Contains(calls, want) || strings.Count(calls, "dnf install") != 2 {
			t.Errorf("%s: %v:\n%s", name, err, calls)
		}
	}
}

func TestCentOSStreamHasItsOwnPathOnAMirror(t *testing.T) {
	host := Host{OS: lookupOS(t, distro.CentOSStream), Mirrors: spec.Mirrors{Packages: "https://mirror.example.org/{os}"}}
	calls, err := runWith(t, packagesScript, host.env(), map[string]string{"dnf": "", "sysctl": "", "uname": "echo x86_64"})
	if err != nil || !strings.Contains(calls, "-stream/BaseOS/x86_64/os/ iptables-nft") || !strings.Contains(calls, "baseos.metalink= ") {
		t.Errorf("%v:\n%s", err, calls)
	}
}

func TestAMirrorOfUbuntuIsAskedForItsUpdatesToo(t *testing.T) {
	for id, want := range map[string][]string{distro.Ubuntu: {"stable", "stable-updates", "stable-security"}, distro.Debian: {"stable"}} {
		host := Host{OS: lookupOS(t, id), Mirrors: spec.Mirrors{Packages: "https://mirror.example.org/{os}"}}
		// The OS is the test's, and apt's files are in the test's directory.
		script := strings.NewReplacer(". /etc/os-release", "ID="+id+" VERSION_CODENAME=stable", "/var/lib/kcl/apt/", "./").Replace(packagesScript)
		calls, err := runWith(t, script, host.env(), map[string]string{"mkdir": "", "sysctl": "", "apt-get": `case $* in *update*) /bin/cat sources.list >>calls ;; esac`})
		var suites []string
		for line := range strings.Lines(calls) {
			if strings.HasPrefix(line, "deb ") {
				suites = append(suites, strings.Fields(line)[2])
			}
		}
		if err != nil || !slices.Equal(suites, want) {
			t.Errorf("%s: %v:\n%s", id, err, calls)
		}
	}
}

func TestDNSServersReachARunningNodesResolver(t *testing.T) {
	start, end := strings.Index(prepareScript, "# The subnet hands out"), strings.Index(prepareScript, "# This OS's trust store")
	script := strings.ReplaceAll(prepareScript[start:end], "/run/", "./")
	for unit, want := range map[string]string{
		"NetworkManager":   "nmcli device modify eth0 ipv4.ignore-auto-dns yes ipv4.dns 192.0.2.53 192.0.2.54\n",
		"systemd-resolved": "resolvectl dns eth0 192.0.2.53 192.0.2.54\n",
	} {
		calls, err := runWith(t, script, map[string]string{"KCL_DNS": "192.0.2.53 192.0.2.54"}, map[string]string{
			"ip": "echo default via 10.0.0.1 dev eth0", "awk": `exec /usr/bin/awk "$@"`, "systemctl": `[ "$3" = ` + unit + " ]", "nmcli": "", "resolvectl": "",
		})
		if err != nil || !strings.Contains(calls, want) {
			t.Errorf("%s: %v:\n%s", unit, err, calls)
		}
	}
}
