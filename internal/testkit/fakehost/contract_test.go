package fakehost

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"testing"

	"example.com/kcl/internal/install"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/testkit/hostcontract"
)

// emptyWorld has no network, and no software besides the OS.
type emptyWorld struct {
	sync.Mutex
	t *testing.T
}

func (*emptyWorld) Changed(m *Machine) {
	for m.Systemd.Advance() {
	}
}

func (*emptyWorld) Dial(*Machine, string) (net.Conn, error) { return nil, errors.ErrUnsupported }

func (*emptyWorld) Program(string) Program { return nil }

func (w *emptyWorld) Unsupported(what string) { w.t.Errorf("the fake host does not support %s", what) }

func (*emptyWorld) StartService(*Machine, string) (bool, error) { return false, errors.ErrUnsupported }

func (*emptyWorld) StopService(*Machine, string) {}

// bootMachine returns a running machine, and a client that is connected to it.
func bootMachine(t *testing.T) (*Machine, *node.Client) {
	hostKey, hostErr := pki.NewSSHKey()
	loginKey, loginErr := pki.NewSSHKey()
	world := &emptyWorld{t: t}
	m, err := New(world, "debian", fmt.Appendf(nil, "{ssh_authorized_keys: [%q], ssh_keys: {ed25519_public: %q}}", loginKey.Public, hostKey.Public))
	if err := errors.Join(hostErr, loginErr, err); err != nil {
		t.Fatal(err)
	}
	m.boot()
	world.Changed(m)

	return m, node.New(node.Target{
		Name: "node-0", User: "debian", Key: func() pki.SSHKey { return loginKey }, Log: slog.New(slog.DiscardHandler), NewHost: NewHost,
		Address:  func() string { return "fake" },
		HostKeys: func() []string { return []string{hostKey.Public} },
		Via:      func(context.Context, string) (net.Conn, error) { return m.Accept(nil), nil },
	})
}

func TestTheFakeHostMeetsTheContract(t *testing.T) {
	_, client := bootMachine(t)
	hostcontract.Run(t, client)
}

func TestTheFakeHostMeasuresDownloads(t *testing.T) {
	const partial = "/var/tmp/kcl-download.Ab12Cd/partial"
	m, client := bootMachine(t)
	m.Disk.Write(partial, 0o644, "12345")
	m.Disk.Write("/proc/1/comm", 0o444, "systemd\n")
	m.Disk.Write("/proc/42/comm", 0o444, "curl\n")
	m.Disk.Write("/proc/42/cmdline", 0o444, "curl\x00--output\x00"+partial+"\x00")
	m.Disk.Write("/proc/42/cgroup", 0o444, "0::/system.slice/kcl-download@etcd.service\n")
	output, err := client.Sudo(t.Context(), "sh", "-c", install.DownloadSizesScript())
	if sizes := install.ParseDownloadSizes(output); err != nil || len(sizes) != 1 || sizes["etcd"] != 5 {
		t.Errorf("got %q, and %v", output, err)
	}
}
