package fakehost

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"testing"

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

func TestTheFakeHostMeetsTheContract(t *testing.T) {
	hostKey, hostErr := pki.NewSSHKey()
	loginKey, loginErr := pki.NewSSHKey()
	world := &emptyWorld{t: t}
	m, err := New(world, "debian", fmt.Appendf(nil, "{ssh_authorized_keys: [%q], ssh_keys: {ed25519_public: %q}}", loginKey.Public, hostKey.Public))
	if err := errors.Join(hostErr, loginErr, err); err != nil {
		t.Fatal(err)
	}
	m.boot()
	world.Changed(m)

	hostcontract.Run(t, node.New(node.Target{
		Name: "node-0", User: "debian", Key: func() pki.SSHKey { return loginKey }, Log: slog.New(slog.DiscardHandler), NewHost: NewHost,
		Address:  func() string { return "fake" },
		HostKeys: func() []string { return []string{hostKey.Public} },
		Via:      func(context.Context, string) (net.Conn, error) { return m.Accept(nil), nil },
	}))
}
