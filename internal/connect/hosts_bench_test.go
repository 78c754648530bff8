package connect_test

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/testkit/fixture"
)

const (
	commandTime = 20 * time.Millisecond
	lineEvery   = 100 * time.Millisecond
)

// gauge counts what is open, and keeps the most.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) open() (closed func()) {
	g.add(1)
	return func() { g.add(-1) }
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.most = max(g.most, g.now)
}

func (g *gauge) peak() float64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return float64(g.most)
}

// mockNetwork holds SSH servers by address. They run no command, but answer kcl's as a node would.
type mockNetwork struct {
	listener                       net.Listener
	hosts                          map[string]*mockHost
	direct, connections, loggingIn gauge
}

type mockHost struct {
	*mockNetwork
	delay time.Duration

	mu    sync.Mutex
	key   ssh.Signer
	files map[string]string
}

func (n *mockNetwork) add(address, privateKey string) *mockHost {
	n.hosts[address] = &mockHost{mockNetwork: n, delay: commandTime, key: fixture.Must(ssh.ParsePrivateKey([]byte(privateKey))), files: map[string]string{}}
	return n.hosts[address]
}

func (h *mockHost) serve(conn net.Conn) {
	defer conn.Close()
	defer h.connections.open()()
	config := &ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return &ssh.Permissions{}, nil }}
	h.mu.Lock()
	config.AddHostKey(h.key)
	h.mu.Unlock()
	loggedIn := h.loggingIn.open()
	time.Sleep(h.delay)
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if loggedIn(); err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for asked := range channels {
		channel, requests, err := asked.Accept()
		if err != nil {
			return
		}
		var to struct {
			Host string
			Rest []byte `ssh:"rest"`
		}
		if ssh.Unmarshal(asked.ExtraData(), &to) == nil {
			go ssh.DiscardRequests(requests)
			go h.hosts[to.Host].serve(tunnel{conn, channel})
		} else {
			go h.session(channel, requests)
		}
	}
}

// tunnel is a channel with the addresses of its connection.
type tunnel struct {
	net.Conn
	channel ssh.Channel
}

func (t tunnel) Read(p []byte) (int, error) { return t.channel.Read(p) }

func (t tunnel) Write(p []byte) (int, error) { return t.channel.Write(p) }

func (t tunnel) Close() error { return t.channel.Close() }

func (h *mockHost) session(channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()
	request, open := <-requests
	if !open || request.Reply(true, nil) != nil {
		return
	}
	time.Sleep(h.delay)
	fmt.Fprint(channel, "\nkcl: the output starts\n")
	if command := string(request.Payload); strings.Contains(command, "journalctl") {
		journal(channel, strings.Contains(command, "--follow"))
	} else {
		_, _ = io.WriteString(channel, h.script(channel))
	}
	_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
}

func journal(out io.Writer, follow bool) {
	for ; ; time.Sleep(lineEvery) {
		now := time.Now().UnixMicro()
		_, err := fmt.Fprintf(out, `{"__CURSOR": "%d", "__REALTIME_TIMESTAMP": "%[1]d", "MESSAGE": "%0100[1]d"}`+"\n", now)
		if err != nil || !follow {
			return
		}
	}
}

// script knows the two calls of the file sync.
func (h *mockHost) script(in io.Reader) string {
	var out strings.Builder
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 1<<20)
	h.mu.Lock()
	defer h.mu.Unlock()
	for lines.Scan() {
		switch words := strings.Fields(strings.ReplaceAll(lines.Text(), "'", "")); {
		case len(words) > 1 && words[0] == "describe":
			for _, path := range words[1:] {
				fmt.Fprintln(&out, cmp.Or(h.files[path], "absent"))
			}
		case len(words) >= 3 && words[0] == "put":
			content := fixture.Must(base64.StdEncoding.DecodeString(strings.Join(words[3:], "")))
			if h.files[words[1]] = fmt.Sprintf("%s %x", words[2], sha256.Sum256(content)); strings.HasSuffix(words[1], "ssh_host_ed25519_key") {
				h.key = fixture.Must(ssh.ParsePrivateKey(content))
			}
		}
	}
	return out.String()
}
