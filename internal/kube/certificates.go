package kube

import (
	"context"
	"fmt"
	"strings"

	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
)

// Certificates reads, by name and without their keys, the certificates that
// kubeadm made on a control-plane node. Any user may read them.
func Certificates(ctx context.Context, ssh *node.Client) (map[string]pki.Pair, error) {
	names := []string{"apiserver", "apiserver-kubelet-client", "front-proxy-client"}
	command := []string{"cat"}
	for _, name := range names {
		command = append(command, pkiDir+name+".crt")
	}
	out, err := ssh.Run(ctx, command...)
	if err != nil {
		return nil, err
	}
	texts := strings.SplitAfter(out, "-----END CERTIFICATE-----")
	if count := len(texts) - 1; count != len(names) {
		return nil, fmt.Errorf("%d files in %s hold %d certificates", len(names), pkiDir, count)
	}
	pairs := map[string]pki.Pair{}
	for i, name := range names {
		pairs[name] = pki.Pair{Cert: texts[i]}
	}
	return pairs, nil
}

// CertificateFiles says, by name, where a node has those that kubeadm and the kubelet make.
func CertificateFiles(controlPlane bool) map[string]string {
	files := map[string]string{KubeletCertificate: kubeletsOwnCert}
	if !controlPlane {
		return files
	}
	for _, name := range []string{"apiserver", "apiserver-kubelet-client", "front-proxy-client"} {
		files[name] = pkiDir + name + ".crt"
	}
	for _, name := range []string{"admin.conf", "super-admin.conf", "controller-manager.conf", "scheduler.conf"} {
		files[name] = configDir + name
	}
	return files
}

// EtcdClientFile is the API server's copy of etcd's root certificate.
const EtcdClientFile = etcdCertFile
