package node

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() (ed25519.PrivateKey, ssh.Signer) {
	_, key, err := ed25519.GenerateKey(nil)
	return key, must(ssh.NewSignerFromKey(must(key, err)))
}

func serve(t *testing.T, network, address string, handle func(net.Conn)) net.Addr {
	listener := must(net.Listen(network, address))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go handle(conn)
		}
	}()
	return listener.Addr()
}

func TestBastionTakesTheUsersKeysAndIsNeverTakenOnTrust(t *testing.T) {
	private, user := newKey()
	_, host := newKey()
	_, unknownKey := newKey()
	config := &ssh.ServerConfig{PublicKeyCallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if conn.User() != "me" || ssh.FingerprintSHA256(key) != ssh.FingerprintSHA256(user.PublicKey()) {
			return nil, errors.New("no")
		}
		return &ssh.Permissions{}, nil
	}}
	// Go would ask for this kind of key first, and it is in no known_hosts.
	config.AddHostKey(must(ssh.NewSignerFromKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))))
	config.AddHostKey(host)
	address := serve(t, "tcp", "127.0.0.1:0", func(conn net.Conn) { _, _, _, _ = ssh.NewServerConn(conn, config) }).(*net.TCPAddr)

	keyring := agent.NewKeyring()
	must(0, keyring.Add(agent.AddedKey{PrivateKey: private}))
	socket := serve(t, "unix", filepath.Join(t.TempDir(), "a"), func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) }).String()

	plain := string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(private, ""))))
	locked := string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("words")))))
	known := func(key ssh.Signer) string {
		return knownhosts.HashHostname(knownhosts.Normalize(address.String())) + " " + string(ssh.MarshalAuthorizedKey(key.PublicKey()))
	}
	for name, c := range map[string]struct{ key, knownHosts, agent, user, refusal string }{
		"a usual key file":          {plain, known(host), "", "me", ""},
		"a locked key and an agent": {locked, known(host), socket, "me", ""},
		"a damaged known_hosts":     {plain, "half a li\n" + known(host), "", "me", ""},
		"a locked key alone":        {locked, known(host), "", "me", "passphrase"},
		"another user":              {plain, known(host), "", "you", "accepts none of your keys"},
		"an unknown host":           {plain, "", "", "me", "host key is not known"},
		"a changed host":            {plain, known(unknownKey), "", "me", "is not the known one"},
		"a revoked host":            {plain, known(host) + "@revoked * " + string(ssh.MarshalAuthorizedKey(host.PublicKey())), "", "me", "is not the known one"},
	} {
		t.Run(name, func(t *testing.T) {
			env := map[string]string{"HOME": t.TempDir(), "SSH_AUTH_SOCK": c.agent}
			dir := filepath.Join(env["HOME"], ".ssh")
			must(0, errors.Join(os.Mkdir(dir, 0o700),
				os.WriteFile(filepath.Join(dir, "id_ed25519"), []byte(c.key), 0o600),
				os.WriteFile(filepath.Join(dir, "known_hosts"), []byte(c.knownHosts), 0o600)))
			client := NewBastion(spec.Bastion{Host: "127.0.0.1", Port: address.Port, User: c.user},
				func(name string) string { return env[name] }, slog.New(slog.DiscardHandler))
			defer client.Close()
			err := client.Connect(t.Context())
			if (err == nil) != (c.refusal == "") || err != nil && (!strings.Contains(err.Error(), c.refusal) || !failure.Is(err, failure.Refused)) {
				t.Errorf("want %q, got %v", c.refusal, err)
			}
		})
	}
}
