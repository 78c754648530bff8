package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/netip"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
)

// apiServerCertificate returns two checks. The first has kubeadm issue the node's certificates. The second waits until the API
// server presents a certificate that the first has issued, since a running one reloads the file only some moments later.
func apiServerCertificate(m Machine) (issued, served engine.Check) {
	const file = kubeadm.PKIDir + "apiserver.crt"
	isNew := false
	// kubeadm would keep a serving certificate that lacks a new address.
	certs := localPhase(m, "certs all", hasFiles(m, certFiles()...), file, kubeadm.PKIDir+"apiserver.key")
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

// presents returns nil if the server at the address presents that very certificate for the name.
func presents(ctx context.Context, dial node.DialFunc, address, name, certificate string) error {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	conn, err := dial(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	only := x509.NewCertPool()
	only.AppendCertsFromPEM([]byte(certificate))
	return tls.Client(conn, &tls.Config{RootCAs: only, ServerName: name}).HandshakeContext(ctx)
}
