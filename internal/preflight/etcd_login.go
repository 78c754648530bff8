package preflight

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
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/textfile"
)

// saveEtcdLogin copies the TLS files for an external etcd into the state.
// A file that only the state names need not be on this machine, since the state has a copy.
func saveEtcdLogin(env session.Env, op *operation.Operation, file *clusterfile.Resolved) error {
	record := op.Store.Cluster()
	var saved etcd.Login
	if nodeconfig.TLSFilesOf(file.Flannel) == nodeconfig.TLSFilesOf(record.Spec.Flannel) {
		saved = nodeconfig.ExternalEtcdLogin(record)
	}
	for key, copied := range map[string]*string{"etcdCAFile": &saved.CA, "etcdCertFile": &saved.Client.Cert, "etcdKeyFile": &saved.Client.Key} {
		if file.Written("flannel." + key) {
			*copied = ""
		}
	}
	login, missing, err := ReadLogin(env, locateTLSFiles(file), saved)
	if err != nil {
		return err
	}
	for _, path := range slices.Compact(missing) {
		op.Plan.Warn(path + " is missing or cannot be read, so the copy in the cluster's state is used.")
	}
	return op.Store.Update(func(c *state.Cluster) {
		for name, pair := range map[string]pki.Pair{state.ExternalEtcdCA: {Cert: login.CA}, state.ExternalEtcdClient: login.Client} {
			if c.Keys[name] = pair; pair == (pki.Pair{}) {
				delete(c.Keys, name)
			}
		}
	})
}

func locateTLSFiles(file *clusterfile.Resolved) nodeconfig.TLSFiles {
	f := file.Flannel
	return nodeconfig.TLSFiles{
		CA: file.FlannelPath("etcdCAFile", f.EtcdCAFile), Cert: file.FlannelPath("etcdCertFile", f.EtcdCertFile), Key: file.FlannelPath("etcdKeyFile", f.EtcdKeyFile),
	}
}

// ReadLogin reads and checks the TLS files for an external etcd. It uses the saved copy of a file that is missing, and lists those files.
func ReadLogin(env session.Env, files nodeconfig.TLSFiles, saved etcd.Login) (login etcd.Login, missing []string, err error) {
	read := func(path, kind, saved string) string {
		text, readErr := readPEM(homedir.Expand(env.Getenv, path), kind)
		if (errors.Is(readErr, fs.ErrNotExist) || errors.Is(readErr, fs.ErrPermission)) && saved != "" {
			missing, readErr = append(missing, path), nil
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
			WithFix("Name PEM files on this machine: the CA certificate, a client certificate, and its key with no passphrase.")
	}
	return login, missing, nil
}

// readPEM returns only the blocks of one kind, so that a key that shares a file with a certificate is never treated as public.
func readPEM(path, kind string) (string, error) {
	const limit = 1 << 20
	if path == "" {
		return "", nil
	}
	if strings.Contains(path, "-----BEGIN") {
		return "", errors.New("a file's content was given instead of its path")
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
