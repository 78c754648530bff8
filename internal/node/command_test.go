package node

import (
	"io"
	"log/slog"
	"net"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/pki"
)

// hostThatRuns serves SSH, and gives each command to run.
func hostThatRuns(t *testing.T, name string, run func(command string, session ssh.Channel) error) Target {
	_, key := newKey()
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	address := serve(t, "tcp", "127.0.0.1:0", func(tcp net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(tcp, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for channel := range channels {
			go serveSession(channel, run)
		}
	})
	return Target{
		Name: name, Key: func() pki.SSHKey { return must(pki.NewSSHKey()) }, Log: slog.New(slog.DiscardHandler), Address: address.String,
		HostKeys: func() []string { return []string{pki.PublicKeyText(key.PublicKey())} },
	}
}

func serveSession(channel ssh.NewChannel, run func(string, ssh.Channel) error) {
	session, requests, err := channel.Accept()
	if err != nil {
		return
	}
	defer session.Close()
	var (
		order struct{ Command string }
		end   struct{ Status uint32 }
	)
	request := <-requests
	if request == nil || ssh.Unmarshal(request.Payload, &order) != nil || request.Reply(true, nil) != nil {
		return
	}
	if run(order.Command, session) != nil {
		end.Status = 1
	}
	_, _ = session.SendRequest("exit-status", false, ssh.Marshal(end)) // The client may have gone.
}

func TestWhatALoginScriptPrintsIsNoOutput(t *testing.T) {
	for _, greeting := range []string{"", "Welcome\n\nto this node\n", "no end of line"} {
		client := New(hostThatRuns(t, "n", func(command string, session ssh.Channel) error {
			out, err := exec.CommandContext(t.Context(), "sh", "-c", command).Output()
			must(io.Copy(session, iotest.OneByteReader(strings.NewReader(greeting+string(out)))))
			return err
		}))
		defer client.Close()
		for _, want := range []string{"", "active\n", outputStarts} {
			if got, err := client.Run(t.Context(), "printf", "%s", want); got != want || err != nil {
				t.Errorf("after %q: want %q, got %q and %v", greeting, want, got, err)
			}
		}
	}
}
