//go:build linux && e2e

package machine

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/content"
	"example.com/kcl/internal/sandbox/machine/fabric"
	"example.com/kcl/internal/testkit/sealed"
)

const (
	imageVariable   = "KCL_TEST_IMAGE"
	standInVariable = "KCL_TEST_STAND_IN"
	serverID        = "0b9c6f52-7d0e-4c55-9a53-1f6f0c2a7e11"
	floatingIP      = "203.0.113.20"
	patience        = 90 * time.Second
)

func TestMain(m *testing.M) {
	Init()
	// Building the image may need the network, which the tests will not have.
	if os.Getenv(imageVariable) == "" {
		if err := buildImage(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	os.Exit(sealed.Run(m))
}

func buildImage() error {
	built, err := content.Build(context.Background(), content.Options{Cache: os.Getenv("KCL_SANDBOX_CACHE"), Progress: os.Stderr})
	if err != nil {
		return err
	}
	return errors.Join(os.Setenv(imageVariable, built.Images()["debian-12"]), os.Setenv(standInVariable, built.Images()["flatcar-stand-in"]))
}

// openHost returns a Host with one port, whose floating IP takes SSH.
func openHost(t *testing.T, dir string) *Host {
	images := map[string]string{"debian-12": os.Getenv(imageVariable), "flatcar-stand-in": os.Getenv(standInVariable), "empty": t.TempDir()}
	h, err := Open(t.Context(), Config{Dir: dir, Images: images})
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			console, _ := h.Console(serverID)
			t.Logf("console:\n%s", console)
		}
		must(t, h.Close())
	})
	anywhere := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}
	must(t, h.Connect(t.Context(), compute.Topology{
		Networks: []compute.Network{{ID: "net", MTU: 1450, Subnets: []compute.Subnet{{
			CIDR:            netip.MustParsePrefix("10.0.0.0/24"),
			Gateway:         netip.MustParseAddr("10.0.0.1"),
			DNS:             []netip.Addr{compute.External{}.ServiceAddress()},
			RouterID:        "router",
			ExternalAddress: netip.MustParseAddr("203.0.113.10"),
		}}}},
		Ports: []compute.Port{{
			ID:         "port",
			NetworkID:  "net",
			MAC:        "fa:16:3e:00:00:05",
			Address:    netip.MustParseAddr("10.0.0.5"),
			FloatingIP: netip.MustParseAddr(floatingIP),
			Filtered:   true,
			Rules:      []compute.Rule{{Remotes: anywhere}, {Ingress: true, Protocol: 6, PortMin: 22, PortMax: 22, Remotes: anywhere}},
		}},
	}))
	return h
}

// guest is a server, and the one key that is both its host key and its user's.
type guest struct {
	*testing.T
	spec compute.Server
	user string
	key  ssh.Signer
}

// newKey also returns the key's two files.
func newKey(t *testing.T) (key ssh.Signer, privateText, publicText string) {
	_, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	key, err = ssh.NewSignerFromKey(private)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(t, err)
	return key, string(pem.EncodeToMemory(block)), string(ssh.MarshalAuthorizedKey(key.PublicKey()))
}

func newGuest(t *testing.T) guest {
	key, private, public := newKey(t)
	config, err := json.Marshal(map[string]any{
		"ssh_authorized_keys": []string{public},
		"ssh_keys":            map[string]string{"ed25519_private": private, "ed25519_public": public},
		"runcmd":              []string{"echo hello from user-data"},
	})
	must(t, err)
	return guest{T: t, user: "debian", key: key, spec: compute.Server{
		ID:       serverID,
		Name:     "Node 0",
		Hostname: "node-0",
		Image:    "debian-12",
		UserData: append([]byte("#cloud-config\n"), config...),
		PortIDs:  []string{"port"},
	}}
}

// try runs a script as root, over SSH.
func (g guest) try(script string) (string, error) {
	address := net.JoinHostPort(floatingIP, "22")
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	must(g.T, conn.SetDeadline(time.Now().Add(patience/3)))
	secured, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User:              g.user,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(g.key)},
		HostKeyCallback:   ssh.FixedHostKey(g.key.PublicKey()),
		HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
	})
	if err != nil {
		return "", err
	}
	session, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return "", err
	}
	session.Stdin = strings.NewReader(script)
	output, err := session.CombinedOutput("sudo sh")
	return strings.TrimSpace(string(output)), err
}

func (g guest) expect(script, want string) {
	g.Helper()
	if got, err := g.try(script); !strings.Contains(got, want) {
		g.Errorf("%s: got %q, %v; want %q", script, got, err, want)
	}
}

// awaitBoot returns the ID of a finished boot other than the one given.
func (g guest) awaitBoot(old string) (id string) {
	g.Helper()
	eventually(g.T, "a new boot", func() (err error) {
		id, err = g.try("test -e /run/cloud-init/result.json && cat /proc/sys/kernel/random/boot_id")
		if err == nil && id == old {
			return errors.New("the boot ID is unchanged")
		}
		return err
	})
	return id
}

func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", patience, what, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// processesOf finds a sandbox's processes by the name of their cgroup.
func processesOf(c claim) []string {
	files, _ := filepath.Glob("/proc/[0-9]*/cgroup")
	var found []string
	for _, file := range files {
		cgroups, _ := os.ReadFile(file)
		status, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "status"))
		if strings.Contains(string(cgroups), c.Name) && !strings.Contains(string(status), "(zombie)") {
			found = append(found, filepath.Dir(file))
		}
	}
	return found
}

func assertNothingLeft(t *testing.T, dir string, c claim) {
	t.Helper()
	if found := processesOf(c); len(found) > 0 {
		t.Errorf("processes are left: %v", found)
	}
	for _, cgroup := range c.Cgroup {
		if _, err := os.Stat(cgroup); err == nil {
			t.Errorf("the cgroup %s is left", cgroup)
		}
	}
	if mounts, err := os.ReadFile("/proc/self/mountinfo"); err != nil || strings.Contains(string(mounts), c.Name) {
		t.Errorf("mounts are left: %v\n%s", err, mounts)
	}
	if _, err := net.InterfaceByName(fabric.HostLinkName); err == nil {
		t.Error("the host's link is left")
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Errorf("files are left: %v, %v", files, err)
	}
}
