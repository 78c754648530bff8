package kube

import (
	"context"
	_ "embed"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
)

var (
	//go:embed assets/kcl-containers.sh
	containerFunctions string
	//go:embed assets/kcl-renew-certs.sh
	renewScript string
	//go:embed assets/kcl-renew-certs.service
	renewUnitFile string
	//go:embed assets/kcl-renew-certs.timer
	renewTimerFile string
)

const (
	// RenewTimer renews kubeadm's certificates on a control-plane node.
	RenewTimer = "kcl-renew-certs.timer"
	// KubeletCertificate names the one that a kubelet renews itself.
	KubeletCertificate = "kubelet"

	renewProgram = "kcl-renew-certs"
	rotateUnit   = "kcl-rotate-certs.service"
	// lastRound is written by the script.
	lastRound = "/var/lib/kcl/certs-round"
	// kubeletMargin is too little for a kubelet to be relied on to renew in.
	kubeletMargin = 5 * time.Minute
)

// Renewal returns a control-plane node's timer. The file sync owns none of the files that it renews.
func Renewal() bootstrap.Config {
	return bootstrap.Config{
		Files: []bootstrap.File{containerFunctionsFile(), bootstrap.Script(renewProgram, renewScript).SentAtContact()},
		Units: []bootstrap.Unit{
			{Name: renewProgram + ".service", Content: renewUnitFile},
			{Name: RenewTimer, Content: renewTimerFile, Enable: true},
		},
	}
}

func containerFunctionsFile() bootstrap.File {
	return bootstrap.Script("kcl-containers", containerFunctions).SentAtContact()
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
			return ssh.RunUnit(ctx, rotateUnit, "/bin/sh", bootstrap.BinDir+"/"+renewProgram, "now", round)
		}), nil
	}
}

// KubeletCanLogIn replaces a kubelet's certificate that has expired, with which it could not ask for another.
func KubeletCanLogIn(ssh *node.Client, server string, ca pki.Pair) engine.Check {
	const (
		issued = "/var/lib/kubelet/pki/kubelet-client-kcl.pem"
		// The kubelet insists on a link, which it moves at each renewal.
		use = `ln -sfn "$0" "$1" && systemctl restart --no-block "$2"`
	)
	return engine.Sequence(engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		found, err := ssh.Certificates(ctx, map[string]string{KubeletCertificate: kubeletsOwnCert})
		if expires, _ := found[KubeletCertificate].Expires(); err != nil || time.Until(expires) > kubeletMargin {
			return engine.Done(""), err
		}
		return engine.Change("replace the kubelet's expired certificate", func(ctx context.Context) error {
			pair, err := ca.Issue(pki.Request{Name: "system:node:" + server, Groups: []string{"system:nodes"}, Client: true})
			if err != nil {
				return err
			}
			return ssh.PutAndRun(ctx, []bootstrap.File{bootstrap.Secret(issued, pair.Cert+pair.Key)}, "sh", "-c", use, issued, kubeletsOwnCert, kubeletUnit)
		}), nil
	}), ssh.Running(kubeletUnit))
}
