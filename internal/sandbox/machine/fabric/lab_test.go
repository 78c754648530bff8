//go:build linux && e2e

package fabric

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netns"

	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/testkit/sealed"
)

const (
	// patience bounds what must happen; silence is how long we listen for what must not.
	patience = 5 * time.Second
	silence  = 300 * time.Millisecond
)

func TestMain(m *testing.M) { os.Exit(sealed.Run(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lab is a fabric with a topology that a test edits and then connects.
type lab struct {
	*testing.T
	compute.Topology
	fabric *Fabric
	host   peer
}

func newLab(t *testing.T) *lab {
	f, err := Open(t.Context(), t.Name(), compute.External{})
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	host, err := openNamespace(netns.Get())
	must(t, err)
	t.Cleanup(host.close)
	return &lab{T: t, fabric: f, host: peer{t, host}}
}

func (l *lab) connect() {
	l.Helper()
	must(l.T, l.fabric.Connect(l.Context(), l.Topology))
}

// network adds 10.0.0.0/24 behind a router of its own.
func (l *lab) network(id, external string) {
	l.Networks = append(l.Networks, compute.Network{ID: id, MTU: 1450, Subnets: []compute.Subnet{{
		CIDR:            netip.MustParsePrefix("10.0.0.0/24"),
		Gateway:         netip.MustParseAddr("10.0.0.1"),
		RouterID:        "router-" + id,
		ExternalAddress: netip.MustParseAddr(external),
	}}})
}

func (l *lab) port(id string) *compute.Port {
	return &l.Ports[slices.IndexFunc(l.Ports, func(p compute.Port) bool { return p.ID == id })]
}

func (l *lab) float(id, address string) {
	l.port(id).FloatingIP, _ = netip.ParseAddr(address)
	l.connect()
}

func (l *lab) allow(id string, rules ...compute.Rule) {
	l.port(id).Rules = rules
	l.connect()
}

// server plugs a bare network namespace into a new port that allows everything.
func (l *lab) server(id, networkID, address string) peer {
	l.Ports = append(l.Ports, compute.Port{
		ID:        id,
		NetworkID: networkID,
		MAC:       fmt.Sprintf("fa:16:3e:00:00:%02x", len(l.Ports)),
		Address:   netip.MustParseAddr(address),
		Filtered:  true,
		Rules:     []compute.Rule{egress(), ingress(0, 0, "0.0.0.0/0")},
	})
	l.connect()
	holder := exec.Command("sleep", "60")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	must(l.T, holder.Start())
	defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
	ns, err := openNamespace(netns.GetFromPid(holder.Process.Pid))
	must(l.T, err)
	l.Cleanup(ns.close)
	must(l.T, l.fabric.Plug(l.Context(), id, holder.Process.Pid, "eth0"))
	p := peer{l.T, ns}
	nic, _ := l.fabric.NIC(id)
	must(l.T, p.nic().upWith(netip.PrefixFrom(nic.Port.Address, nic.Subnet.CIDR.Bits())))
	must(l.T, p.nic().route(netip.MustParsePrefix("0.0.0.0/0"), nic.Subnet.Gateway))
	return p
}

// peer is a network namespace that a test sends from or listens in.
type peer struct {
	*testing.T
	ns *namespace
}

func (p peer) nic() link { return link{p.ns, "eth0"} }

// serve greets each caller with the name and the caller's address, then echoes.
func (p peer) serve(name string, port int) {
	var listener net.Listener
	must(p.T, p.ns.do(func() (err error) {
		listener, err = net.Listen("tcp4", fmt.Sprintf(":%d", port))
		return err
	}))
	greet(p.T, listener, name)
}

func greet(t *testing.T, listener net.Listener, name string) {
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { conn.Close() })
			go func() {
				fmt.Fprintf(conn, "%s sees %s", name, conn.RemoteAddr().(*net.TCPAddr).IP)
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
}

func (p peer) dial(network, address string, timeout time.Duration) (conn net.Conn, err error) {
	err = p.ns.do(func() (err error) {
		if conn, err = net.DialTimeout(network, address, timeout); err == nil {
			p.Cleanup(func() { conn.Close() })
		}
		return err
	})
	return conn, err
}

func (p peer) reaches(address, greeting string) net.Conn {
	p.Helper()
	conn, err := p.dial("tcp4", address, patience)
	must(p.T, err)
	if got, err := receive(conn, patience); got != greeting {
		p.Fatalf("%s said %q, %v; want %q", address, got, err, greeting)
	}
	return conn
}

func (p peer) isDropped(address string) {
	p.Helper()
	if _, err := p.dial("tcp4", address, silence); !isTimeout(err) {
		p.Fatalf("dial %s: got %v, want a timeout", address, err)
	}
}

func (p peer) isRefused(address string) {
	p.Helper()
	// That is sooner than TCP's first retry.
	if _, err := p.dial("tcp4", address, 900*time.Millisecond); !errors.Is(err, syscall.ECONNREFUSED) {
		p.Fatalf("dial %s: got %v, want a refusal", address, err)
	}
}

func (p peer) udp(address string) (conn *net.UDPConn) {
	must(p.T, p.ns.do(func() (err error) {
		conn, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address)))
		return err
	}))
	p.Cleanup(func() { conn.Close() })
	return conn
}

// datagram sends size bytes and checks whether they arrive.
func datagram(t *testing.T, from, to *net.UDPConn, size int, wanted bool) {
	t.Helper()
	payload := strings.Repeat("x", size)
	_, err := from.WriteTo([]byte(payload), to.LocalAddr())
	must(t, err)
	if got, _ := receive(to, waitFor(wanted)); (got == payload) != wanted {
		t.Fatalf("%d bytes from %s to %s: arrived is %t, want %t", size, from.LocalAddr(), to.LocalAddr(), !wanted, wanted)
	}
}

// echo checks whether an open connection carries data both ways.
func echo(t *testing.T, conn net.Conn, wanted bool) {
	t.Helper()
	fmt.Fprint(conn, "ping")
	if got, err := receive(conn, waitFor(wanted)); (got == "ping") != wanted {
		t.Fatalf("echo from %s: got %q, %v; wanted an answer: %t", conn.RemoteAddr(), got, err, wanted)
	}
}

func waitFor(wanted bool) time.Duration {
	if wanted {
		return patience
	}
	return silence
}

func receive(conn net.Conn, timeout time.Duration) (string, error) {
	if err := conn.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return "", err
	}
	buffer := make([]byte, 1<<16)
	n, err := conn.Read(buffer)
	return string(buffer[:n]), err
}

func isTimeout(err error) bool {
	var netErr net.Error
	return errors.As(err, &netErr) && netErr.Timeout()
}
