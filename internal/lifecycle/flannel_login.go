package lifecycle

import (
	"cmp"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/textfile"
)

// The names, among the cluster's keys, of its login to an outside etcd.
const (
	outsideCA     = "outside-etcd-ca"
	outsideClient = "outside-etcd-client"
)

// TLSFiles are the paths of a login to etcd. Any may be empty.
type TLSFiles struct{ CA, Cert, Key string }

func outsideLogin(c state.Cluster) etcd.Login {
	return etcd.Login{CA: c.Keys[outsideCA].Cert, Client: c.Keys[outsideClient]}
}

// keepFlannelLogin puts the files that the cluster file names in the state. One that
// only the state names need not be on this machine, since the state has a copy.
func keepFlannelLogin(env Env, op *Operation, file *clusterfile.Resolved) error {
	record := op.store.Cluster()
	var saved etcd.Login
	if tlsFilesOf(file.Flannel) == tlsFilesOf(record.Spec.Flannel) {
		saved = outsideLogin(record)
	}
	for key, copied := range map[string]*string{"etcdCAFile": &saved.CA, "etcdCertFile": &saved.Client.Cert, "etcdKeyFile": &saved.Client.Key} {
		if file.Written("flannel." + key) {
			*copied = ""
		}
	}
	login, gone, err := env.readLogin(locateTLSFiles(file), saved)
	if err != nil {
		return err
	}
	for _, path := range slices.Compact(gone) {
		op.warn(path + " is not there or cannot be read, so the copy in the cluster's state is used.")
	}
	return op.store.Update(func(c *state.Cluster) {
		for name, pair := range map[string]pki.Pair{outsideCA: {Cert: login.CA}, outsideClient: login.Client} {
			if c.Keys[name] = pair; pair == (pki.Pair{}) {
				delete(c.Keys, name)
			}
		}
	})
}

func tlsFilesOf(f spec.Flannel) TLSFiles {
	return TLSFiles{CA: f.EtcdCAFile, Cert: f.EtcdCertFile, Key: f.EtcdKeyFile}
}

func locateTLSFiles(file *clusterfile.Resolved) TLSFiles {
	f := file.Flannel
	return TLSFiles{
		CA: file.FlannelPath("etcdCAFile", f.EtcdCAFile), Cert: file.FlannelPath("etcdCertFile", f.EtcdCertFile), Key: file.FlannelPath("etcdKeyFile", f.EtcdKeyFile),
	}
}

// checkFlannelLogin reads the files that a cluster file names, and keeps nothing.
func checkFlannelLogin(env Env, file *clusterfile.Resolved) error {
	_, _, err := env.readLogin(locateTLSFiles(file), etcd.Login{})
	return err
}

// readLogin reads and checks the files. What is saved stands in for one that has gone.
func (e Env) readLogin(files TLSFiles, saved etcd.Login) (login etcd.Login, gone []string, err error) {
	read := func(path, kind, saved string) string {
		text, readErr := readPEM(homedir.Expand(e.Getenv, path), kind)
		if (errors.Is(readErr, fs.ErrNotExist) || errors.Is(readErr, fs.ErrPermission)) && saved != "" {
			gone, readErr = append(gone, path), nil
		}
		err = cmp.Or(err, readErr)
		return cmp.Or(text, saved)
	}
	login.CA = read(files.CA, "CERTIFICATE", saved.CA)
	login.Client = pki.Pair{Cert: read(files.Cert, "CERTIFICATE", saved.Client.Cert), Key: read(files.Key, "PRIVATE KEY", saved.Client.Key)}
	if err == nil {
		_, err = login.TLS()
	}
	if err != nil {
		return login, nil, failure.New(failure.BadInput, "the TLS files for etcd cannot be used: %w", err).
			WithFix("Name PEM files on this machine: the authority, a client certificate, and its key with no passphrase.")
	}
	return login, gone, nil
}

// readPEM returns only the blocks of one kind, so that a key that shares a file
// with a certificate is never taken for public.
func readPEM(path, kind string) (string, error) {
	const limit = 1 << 20
	if path == "" {
		return "", nil
	}
	if strings.Contains(path, "-----BEGIN") {
		return "", errors.New("what a file holds is given in place of its path")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for block, rest := pem.Decode(textfile.Decode(data)); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, kind) {
			text.Write(pem.EncodeToMemory(block))
		}
	}
	if text.Len() == 0 {
		return "", fmt.Errorf("%s holds no %s in PEM form", path, strings.ToLower(kind))
	}
	return text.String(), nil
}
