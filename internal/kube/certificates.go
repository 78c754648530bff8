package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

const (
	rotateUnit = "kcl-rotate-certs.service"
	// lastRound is where the renewal script records the last round that it has finished.
	lastRound = "/var/lib/kcl/certs-round"
	// kubeletMargin is the remaining lifetime below which a kubelet cannot be relied on to renew its certificate.
	kubeletMargin = 5 * time.Minute
)

// Certificates reads the certificates that kubeadm issued on a control-plane node, by name and without their keys. It needs no root.
func Certificates(ctx context.Context, ssh *node.Client) (map[string]pki.Pair, error) {
	files := certFiles()
	// The API server's file may have cross-certificates after its own.
	out, err := ssh.Run(ctx, append([]string{"cat"}, files...)...)
	if err != nil {
		return nil, err
	}
	texts := slices.DeleteFunc(strings.SplitAfter(out, "-----END CERTIFICATE-----"), func(text string) bool {
		certs := pki.Certificates(text)
		return len(certs) == 0 || certs[0].IsCA
	})
	if len(texts) != len(files) {
		return nil, fmt.Errorf("%d files in %s hold %d certificates", len(files), kubeadm.PKIDir, len(texts))
	}
	pairs := map[string]pki.Pair{}
	for i, file := range files {
		pairs[strings.TrimSuffix(path.Base(file), ".crt")] = pki.Pair{Cert: texts[i]}
	}
	return pairs, nil
}

// CertificatesRenewed checks that kubeadm's certificates on a node were renewed in this round, and that its control plane runs with them.
func CertificatesRenewed(ssh *node.Client, round string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		// The unit's state is read first, so that a renewal that ends between the two reads is not run again.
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

// KubeletClientCertValid replaces a kubelet's client certificate if that has expired, or is from a CA that the cluster does not have.
// With such a certificate, the kubelet could not request a new one.
func KubeletClientCertValid(ssh *node.Client, server string, ca pki.Pair) engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		found, err := ssh.Files.Certificates(ctx, map[string]string{kubeadm.KubeletCertificate: kubeadm.KubeletClientCertFile})
		own, summary := found[kubeadm.KubeletCertificate], "replace the kubelet's expired certificate"
		switch expires, _ := own.Expires(); {
		case err != nil:
			return engine.Verdict{}, err
		case time.Until(expires) <= kubeletMargin:
		case own.SignedBy(ca), own.SignedBy(pki.Pair{Cert: ca.Others()}):
			return engine.Done(""), nil
		default:
			summary = "replace the kubelet's certificate, which is from another CA"
		}
		return engine.Change(summary, func(ctx context.Context) error { return restartKubeletWithCA(ctx, ssh, server, ca) }), nil
	})
}

// restartKubeletWithCA gives a kubelet the CA's bundle and a client certificate from it, and removes the stale files.
func restartKubeletWithCA(ctx context.Context, ssh *node.Client, server string, ca pki.Pair, stale ...string) error {
	const issued = "/var/lib/kubelet/pki/kubelet-client-kcl.pem"
	pair, err := ca.Issue(pki.Request{Name: "system:node:" + server, Groups: []string{"system:nodes"}, Client: true})
	if err != nil {
		return err
	}
	script := strings.Join([]string{
		node.Quote("sed", "-i", `s|^\( *certificate-authority-data:\).*|\1 `+base64.StdEncoding.EncodeToString([]byte(ca.Cert))+"|", kubeletConf),
		// The kubelet requires a symbolic link, which it moves at each renewal.
		node.Quote("ln", "-sfn", issued, kubeadm.KubeletClientCertFile),
		node.Quote(append([]string{"rm", "-f"}, stale...)...),
		node.Quote("systemctl", "restart", "--no-block", kubeadm.KubeletUnit),
	}, "\n")
	return ssh.Files.PutAndRun(ctx, []bootstrap.File{bootstrap.Secret(kubeadm.CAFile, ca.Cert), bootstrap.Secret(issued, pair.Cert+pair.Key)}, "sh", "-ec", script)
}

// crossCertificatesAppended checks that the API server's certificate file ends with the cross-certificates, if the cluster has any.
func crossCertificatesAppended(m Machine, file string) engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		cross := m.Host().CrossCertificates
		if cross == "" {
			return engine.Done(""), nil
		}
		chain, err := m.SSH.Sudo(ctx, "cat", file)
		if err != nil || strings.Contains(chain, strings.TrimSpace(cross)) {
			return engine.Done(""), err
		}
		return engine.Change("add the cross-certificates to "+file, func(ctx context.Context) error {
			return m.SSH.Files.Put(ctx, bootstrap.Text(file, pki.Pair{Cert: chain}.First()+cross))
		}), nil
	})
}

// apiServerCertificate returns two checks. The first has kubeadm issue the node's certificates. The second waits until the API
// server presents a certificate that the first has issued, since a running one reloads the file only some moments later.
func apiServerCertificate(m Machine) (issued, served engine.Check) {
	const file = kubeadm.PKIDir + "apiserver.crt"
	isNew := false
	// kubeadm would keep a serving certificate that lacks a new address.
	stale := []string{file, kubeadm.PKIDir + "apiserver.key"}
	if m.Host().CrossCertificates != "" {
		// It would refuse the client certificates that a former CA has signed.
		for _, client := range certFiles()[1:] {
			stale = append(stale, client, strings.TrimSuffix(client, ".crt")+".key")
		}
	}
	certs := engine.Sequence(localPhase(m, "certs all", hasFiles(m, certFiles()...), stale...), crossCertificatesAppended(m, file))
	issued = func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := certs(ctx)
		return verdict.Then(func() { isNew = true }), err
	}
	served = engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		if !isNew {
			return engine.Done(""), nil
		}
		certificate, err := m.SSH.Sudo(ctx, "cat", file)
		if err != nil {
			return engine.Verdict{}, err
		}
		if err := presents(ctx, m.SSH.Dial, netip.AddrPortFrom(m.Host().Address, kubeadm.APIPort).String(), kubeadm.APIName, certificate); err != nil {
			return engine.Wait("the API server to load its new certificate (%v)", err), nil
		}
		return engine.Done(""), nil
	})
	return issued, served
}

// presents returns nil if the server at the address presents exactly that certificate for the name.
func presents(ctx context.Context, dial node.DialFunc, address, name, certificate string) error {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	conn, err := dial(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	only := x509.NewCertPool()
	only.AppendCertsFromPEM([]byte(pki.Pair{Cert: certificate}.First()))
	return tls.Client(conn, &tls.Config{RootCAs: only, ServerName: name}).HandshakeContext(ctx)
}

// requestedCertFile is where a kubelet with serverTLSBootstrap keeps the certificate that it has requested.
const requestedCertFile = "/var/lib/kubelet/pki/kubelet-server-current.pem"

// KubeletServesCert waits until a running kubelet serves with that certificate. A stopped kubelet reads it when it starts.
func KubeletServesCert(m Machine, cluster *spec.Cluster, certificate func() string) engine.Check {
	port := strconv.Itoa(kubeadm.KubeletPort)
	if own, set := cluster.Kubelet["port"]; set {
		port = fmt.Sprint(own)
	}
	return func(ctx context.Context) (engine.Verdict, error) {
		if up, err := m.SSH.Units.Up(ctx, kubeadm.KubeletUnit); err != nil || len(up) == 0 || cluster.KubeletsRequestCertificates() {
			return engine.Done(""), err
		}
		if err := presents(ctx, m.SSH.Dial, net.JoinHostPort(m.Host().Address.String(), port), m.Server, certificate()); err != nil {
			return engine.Wait("the kubelet to load its new serving certificate (%v)", err), nil
		}
		return engine.Done(""), nil
	}
}

// pendingServingRequests lists the node's requests for a serving certificate that are neither approved nor denied.
func pendingServingRequests(ctx context.Context, requests kubeapi.SigningRequests, server string) ([]certificatesv1.CertificateSigningRequest, error) {
	list, err := requests.List(ctx, metav1.ListOptions{FieldSelector: "spec.signerName=" + certificatesv1.KubeletServingSignerName})
	if err != nil {
		return nil, kubeapi.Classify(err)
	}
	return slices.DeleteFunc(list.Items, func(r certificatesv1.CertificateSigningRequest) bool {
		return r.Spec.Username != "system:node:"+server || len(r.Status.Conditions) > 0
	}), nil
}

// checkServingRequest refuses a request with which a worker could pose as another host.
// A control-plane node holds the CA's key, so it gains nothing by asking for more names, such as its floating IP.
func checkServingRequest(request []byte, host kubeadm.Host) error {
	block, _ := pem.Decode(request)
	if block == nil {
		return errors.New("it is not PEM")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	own, names := kubeadm.KubeletServingRequest(host), parsed.DNSNames
	if parsed.Subject.CommonName != own.Name {
		return fmt.Errorf("it is for %q", parsed.Subject.CommonName)
	}
	for _, address := range parsed.IPAddresses {
		names = append(names, address.String())
	}
	for _, name := range names {
		if !host.ControlPlane && !slices.Contains(own.Hosts, name) {
			return fmt.Errorf("it asks for %q, which kcl has not given the node", name)
		}
	}
	return nil
}

// servingRequestsApproved is for kubelets with serverTLSBootstrap, whose requests Kubernetes itself never approves.
// It waits until the kubelet has a certificate.
func servingRequestsApproved(m Machine, hasCertificate func(context.Context) (bool, error)) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		requests := api.Certificates.CertificateSigningRequests()
		pending, err := pendingServingRequests(ctx, requests, m.Server)
		if err != nil {
			return engine.Verdict{}, err
		}
		waiting := engine.Wait("the kubelet to get the serving certificate that kubelet.serverTLSBootstrap makes it request")
		for _, request := range pending {
			if err := checkServingRequest(request.Spec.Request, m.Host()); err != nil {
				waiting = engine.Wait("you to run `kubectl certificate approve %s`, if the kubelet's request is right: %v", request.Name, err)
				continue
			}
			request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
				Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "KclApproved", Message: "The request names only its own node.",
			}}
			return engine.Change("approve the kubelet's certificate request "+request.Name, func(ctx context.Context) error {
				_, err := requests.UpdateApproval(ctx, request.Name, &request, metav1.UpdateOptions{})
				return kubeapi.ClassifyWrite(err)
			}), nil
		}
		if has, err := hasCertificate(ctx); err != nil || has {
			return engine.Done(""), err
		}
		return waiting, nil
	}
}
