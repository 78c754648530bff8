package snapshot

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	_ "embed"
	"encoding/pem"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/vault"
)

var (
	//go:embed assets/kcl-snapshot-send.sh
	sendScript string
	//go:embed assets/kcl-snapshot-store.sh
	storeScript string
)

const (
	sendScriptName  = "kcl-snapshot-send"
	storeScriptName = "kcl-snapshot-store"
	// senderDirectory holds a control-plane node's keys and its list of workers. kcl-snapshot.sh knows it too.
	senderDirectory = "/etc/kcl/snapshot-copies"
	// storeUser owns the copies on a worker. kcl-snapshot-send.sh knows it too.
	storeUser       = "kcl-snapshots"
	storeHome       = "/var/lib/kcl-snapshots"
	storeUserFile   = "/etc/sysusers.d/kcl-snapshots.conf"
	copiesDirectory = storeHome + "/copies"
	storeUserMarker = "snapshot-store"
	// StoreUserMarker is the file that shows that a worker has the user that owns its copies.
	StoreUserMarker = bootstrap.DoneDir + "/" + storeUserMarker
)

// DeriveLogin derives the key with which the control plane logs in to store copies. It is an ECDSA key
// because its file, unlike an Ed25519 key's, has no random part and so is the same each time.
func DeriveLogin(secret string) (pki.SSHKey, error) {
	scalar, err := derive(secret, "kcl snapshot login v1", keySize)
	if err != nil {
		return pki.SSHKey{}, err
	}
	// This keeps the scalar below the order of the curve.
	scalar[0] &= 0x7f
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
	if err != nil {
		return pki.SSHKey{}, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return pki.SSHKey{}, err
	}
	public, err := ssh.NewPublicKey(key.Public())
	if err != nil {
		return pki.SSHKey{}, err
	}
	return pki.SSHKey{Public: pki.PublicKeyText(public), Private: string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))}, nil
}

// Recipient is a worker that the control plane sends copies to.
type Recipient struct {
	Name    string
	Address netip.Addr
	HostKey string
}

// SenderConfig is what a control-plane node needs to send copies.
func SenderConfig(keys Keys, login pki.SSHKey, recipients []Recipient) bootstrap.Config {
	const innerPad, outerPad = 0x36, 0x5c
	var knownHosts strings.Builder
	for _, r := range recipients {
		fmt.Fprintln(&knownHosts, r.Address, r.HostKey, r.Name)
	}
	return bootstrap.Config{Files: []bootstrap.File{
		bootstrap.Secret(senderDirectory+"/password", keys.password+"\n"),
		bootstrap.Secret(senderDirectory+"/hmac-inner", keys.paddedMACKey(innerPad)),
		bootstrap.Secret(senderDirectory+"/hmac-outer", keys.paddedMACKey(outerPad)),
		bootstrap.Secret(senderDirectory+"/login-key", login.Private),
		bootstrap.Script(sendScriptName, sendScript),
		bootstrap.Text(senderDirectory+"/known_hosts", knownHosts.String()),
	}}
}

func storeCommand(keep int) []string {
	return []string{bootstrap.BinDir + "/" + storeScriptName, copiesDirectory, strconv.Itoa(keep)}
}

// StoreConfig is what a worker needs to hold copies. The login key may run one command, and no secret is among the files.
func StoreConfig(loginPublicKey string, keep int) bootstrap.Config {
	return bootstrap.Config{Files: []bootstrap.File{
		bootstrap.Script(storeScriptName, storeScript),
		bootstrap.Text(storeUserFile, fmt.Sprintf("u %s - \"Copies of etcd snapshots\" %s /bin/sh\n", storeUser, storeHome)),
		bootstrap.Text(storeHome+"/.ssh/authorized_keys", fmt.Sprintf("restrict,command=%q %s\n", strings.Join(storeCommand(keep), " "), loginPublicKey)),
	}}
}

// StoreUserExists checks that a worker with the StoreConfig has the user, and the one directory that the user may write to.
func StoreUserExists(client *node.Client) engine.Check {
	return client.Once(storeUserMarker, "1", "create the user "+storeUser, func(ctx context.Context) error {
		_, err := client.Sudo(ctx, "sh", "-ec", `systemd-sysusers "$0"; install -d -m 755 -o "$1" -g "$1" "$2"`, storeUserFile, storeUser, copiesDirectory)
		return err
	})
}

// Worker is the Location of the sealed copies on a worker. Nothing that the worker sends is trusted until it has been authenticated.
type Worker struct {
	SSH  *node.Client
	Keys Keys
	// Keep is the number of the timer's snapshots that it holds.
	Keep int
	// TempDir holds a copy while it is being authenticated.
	TempDir string
}

// Name is the node's name.
func (w Worker) Name() string { return w.SSH.Name }

// List returns the copies, oldest first.
func (w Worker) List(ctx context.Context) ([]Stored, error) {
	return listDirectory(ctx, w.SSH, copiesDirectory, sealedSuffix)
}

// Read fetches and authenticates a copy, and streams its archive.
func (w Worker) Read(ctx context.Context, s Stored, use func(io.Reader) error) error {
	if s.Bytes > maxDatabase {
		return vault.ErrTooLarge.About(w.Name()+"/"+s.Name, "")
	}
	temp, err := os.CreateTemp(w.TempDir, ".fetching-*")
	if err != nil {
		return LocalDiskError(err)
	}
	// Where an open file can be removed, not even a killed run leaves it behind.
	os.Remove(temp.Name())
	defer os.Remove(temp.Name())
	defer temp.Close()
	var size int64
	err = w.SSH.Files.Download(ctx, copiesDirectory+"/"+s.Name+sealedSuffix, func(sealed io.Reader) (err error) {
		// The extra byte lets a transfer of the listed size reach its end. Abandoning a transfer would close its connection.
		size, err = io.Copy(localWriter{temp}, io.LimitReader(sealed, s.Bytes+1))
		return err
	})
	if err != nil {
		return err
	}
	return w.Keys.open(temp, size, w.Name(), s.Name, use)
}

// Store gives the worker a sealed copy, under the same checks and retention as one from the control plane.
func (w Worker) Store(ctx context.Context, name string, size int64, sealed io.Reader) error {
	command := []string{"runuser", "-u", storeUser, "--", "env", fmt.Sprintf("SSH_ORIGINAL_COMMAND=%s %d", name, size)}
	return w.SSH.Feed(ctx, sealed, append(command, storeCommand(w.Keep)...)...)
}
