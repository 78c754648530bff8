package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/openssh"
	"example.com/kcl/internal/spec"
)

// These override the cluster file, which may name a colleague's login.
const (
	BastionUserVariable     = "KCL_BASTION_USER"
	BastionIdentityVariable = "KCL_BASTION_IDENTITY"
)

// BastionRoute returns the jump hosts that the user's ssh_config puts before the bastion, and then the bastion.
func BastionRoute(settings spec.Bastion, getenv func(string) string) ([]openssh.Host, error) {
	route, err := openssh.Route(getenv, openssh.Destination{
		Host: settings.Host, Port: settings.Port,
		User: cmp.Or(getenv(BastionUserVariable), settings.User), IdentityFile: cmp.Or(getenv(BastionIdentityVariable), settings.IdentityFile),
	})
	if err != nil {
		return nil, failure.Refuse("Fix that setting.", "SSH to the bastion %s: %w", settings.Host, err)
	}
	return route, nil
}

// NewBastion returns a client that has not connected yet. Only its Connect, Dial and Close are of use.
func NewBastion(settings spec.Bastion, getenv func(string) string, log *slog.Logger) *Client {
	route, err := BastionRoute(settings, getenv)
	if err != nil {
		return New(Target{
			Name: "the bastion", Address: func() string { return settings.Host }, Log: log,
			Via: func(context.Context, string) (net.Conn, error) { return nil, err },
		})
	}
	var client *Client
	for i, host := range route {
		server := userServer{Host: host, role: jumpHostRole, getenv: getenv}
		if i == len(route)-1 {
			server.role, server.pinnedKey = "the bastion", settings.HostKey
		}
		client = server.client(client, log)
	}
	return client
}

const jumpHostRole = "the jump host"

// userServer is one of the user's own SSH servers, to which kcl logs in with the user's own keys.
type userServer struct {
	openssh.Host
	role string
	// pinnedKey, if set, replaces the known_hosts files.
	pinnedKey string
	getenv    func(string) string
}

// client connects directly if jump is nil.
func (s userServer) client(jump *Client, log *slog.Logger) *Client {
	target := Target{
		Name: s.role, Address: s.Address, Log: log, login: s.login,
		advice: s.advice(fmt.Sprintf("Check access.bastion, and that `ssh -p %d %s@%s` works from here.", s.Port, s.User, s.Alias)),
	}
	if jump != nil {
		target.Via = jump.Dial
		target.NewHost = func(t Target) Host { return behindJump{Host: newSSHHost(t), jump: jump} }
	}
	return New(target)
}

func (s userServer) login(conn net.Conn) (*ssh.Client, string, error) {
	hostKeys, err := s.hostKeys()
	if err != nil {
		return nil, "", err
	}
	keys := s.Load(s.getenv)
	defer keys.Close()
	var problems strings.Builder
	for _, problem := range keys.Problems {
		fmt.Fprintf(&problems, "; %v", problem)
	}
	keyFix := "Name the key in ~/.ssh/config" + s.orIn("identityFile") + ". Add it to your SSH agent with ssh-add if it has a passphrase."
	if len(keys.Signers) == 0 {
		return nil, "", s.refusal(keyFix, "there is no key to log in with as %s%s", s.User, &problems)
	}
	client, channels, requests, err := ssh.NewClientConn(conn, s.Address(), &ssh.ClientConfig{
		User: s.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(keys.Signers...)}, HostKeyAlgorithms: hostKeys.Algorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if err := hostKeys.Check(key); err != nil {
				return s.refusal("If you trust that key, put it in known_hosts"+s.orIn("hostKey")+".", "%w", err)
			}
			return nil
		},
	})
	if openssh.IsLoginRefused(err) {
		err = s.refusal("Check the user name. "+keyFix+" A server tries only the first few keys.",
			"it accepts none of your keys for the user %s; kcl offered %s%s", s.User, strings.Join(keys.Names, ", "), &problems)
	}
	if err != nil {
		return nil, "", err
	}
	return ssh.NewClient(client, channels, requests), "", nil
}

func (s userServer) hostKeys() (openssh.HostKeys, error) {
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(s.pinnedKey)); err == nil {
		return openssh.PinnedHostKey(key), nil
	}
	known, err := s.KnownHostKeys(s.getenv)
	if err != nil {
		return known, s.refusal("Fix that file.", "%w", err)
	}
	if len(known.Algorithms) == 0 {
		return known, s.refusal("Log in to it once with ssh, or put its public host key in known_hosts"+s.orIn("hostKey")+".",
			"its host key is not known; kcl read %s", strings.Join(s.KnownHostsFiles, ", "))
	}
	return known, nil
}

// orIn names a key of access.bastion as a second place for a setting. Those keys do not apply to a jump host.
func (s userServer) orIn(key string) string {
	if s.role == jumpHostRole {
		return ""
	}
	return " or in access.bastion." + key
}

// refusal is an error that trying again will not fix.
func (s userServer) refusal(fix, format string, args ...any) error {
	return failure.Refuse(s.advice(fix), "SSH to %s at %s: %w", s.role, s.Address(), fmt.Errorf(format, args...))
}

func (s userServer) advice(fix string) string { return strings.TrimSpace(fix + " " + s.Ignored) }

// behindJump logs in to its jump host first, so that this login does not count against the short time that a dial may take.
type behindJump struct {
	Host
	jump *Client
}

func (h behindJump) Connect(ctx context.Context) error {
	if err := h.jump.Connect(ctx); err != nil {
		return err
	}
	return h.Host.Connect(ctx)
}

func (h behindJump) Dial(ctx context.Context, address string) (net.Conn, error) {
	if err := h.Connect(ctx); err != nil {
		return nil, err
	}
	return h.Host.Dial(ctx, address)
}

func (h behindJump) Close() {
	h.Host.Close()
	h.jump.Close()
}
