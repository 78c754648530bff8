package kube

import (
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
)

const (
	rotateUnit = "kcl-rotate-certs.service"
	// lastRound is where the renewal script records the last round that it has finished.
	lastRound = "/var/lib/kcl/certs-round"
	// kubeletMargin is the remaining lifetime below which a kubelet cannot be relied on to renew its certificate.
	kubeletMargin = 5 * time.Minute
)

// Certificates reads, by name and without their keys, the certificates that
// kubeadm made on a control-plane node. Any user may read them.
func Certificates(ctx context.Context, ssh *node.Client) (map[string]pki.Pair, error) {
	names := []string{"apiserver", "apiserver-kubelet-client", "front-proxy-client"}
	command := []string{"cat"}
	for _, name := range names {
		command = append(command, kubeadm.PKIDir+name+".crt")
	}
	out, err := ssh.Run(ctx, command...)
	if err != nil {
		return nil, err
	}
	texts := strings.SplitAfter(out, "-----END CERTIFICATE-----")
	if count := len(texts) - 1; count != len(names) {
		return nil, fmt.Errorf("%d files in %s hold %d certificates", len(names), kubeadm.PKIDir, count)
	}
	pairs := map[string]pki.Pair{}
	for i, name := range names {
		pairs[name] = pki.Pair{Cert: texts[i]}
	}
	return pairs, nil
}

// CertificatesRenewed checks that kubeadm's certificates on a node are of the round, and that its control plane runs with them.
func CertificatesRenewed(ssh *node.Client, round string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		// The unit is asked first, so that one that ends in between is not run again.
		out, err := ssh.Run(ctx, "sh", "-c", `systemctl is-active "$0"; cat "$1" 2>/dev/null; true`, rotateUnit, lastRound)
		switch unit, last, _ := strings.Cut(strings.TrimSpace(out), "\n"); {
		case err != nil, last == round:
			return engine.Done(""), err
		case unit == "active":
			return engine.Wait("the renewal that an earlier run began"), nil
		}
		return engine.Change("renew kubeadm's certificates, and restart the control plane's pods", func(ctx context.Context) error {
			return ssh.Units.Run(ctx, rotateUnit, "/bin/sh", kubeadm.RenewScript, "now", round)
		}), nil
	}
}

// KubeletClientCertValid replaces a kubelet's certificate that has expired, with which it could not ask for another.
func KubeletClientCertValid(ssh *node.Client, server string, ca pki.Pair) engine.Check {
	const (
		issued = "/var/lib/kubelet/pki/kubelet-client-kcl.pem"
		// The kubelet insists on a link, which it moves at each renewal.
		use = `ln -sfn "$0" "$1" && systemctl restart --no-block "$2"`
	)
	return engine.Sequence(engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		found, err := ssh.Files.Certificates(ctx, map[string]string{kubeadm.KubeletCertificate: kubeadm.KubeletClientCertFile})
		if expires, _ := found[kubeadm.KubeletCertificate].Expires(); err != nil || time.Until(expires) > kubeletMargin {
			return engine.Done(""), err
		}
		return engine.Change("replace the kubelet's expired certificate", func(ctx context.Context) error {
			pair, err := ca.Issue(pki.Request{Name: "system:node:" + server, Groups: []string{"system:nodes"}, Client: true})
			if err != nil {
				return err
			}
			return ssh.Files.PutAndRun(ctx, []bootstrap.File{bootstrap.Secret(issued, pair.Cert+pair.Key)}, "sh", "-c", use, issued, kubeadm.KubeletClientCertFile, kubeadm.KubeletUnit)
		}), nil
	}), ssh.Units.Running(kubeadm.KubeletUnit))
}
