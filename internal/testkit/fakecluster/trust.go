package fakecluster

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"strings"

	"example.com/kcl/internal/pki"
)

// login is a TLS connection that the cluster depends on: one side presents a certificate, and the other trusts a bundle.
type login struct{ certificate, bundle string }

// Distrust names a connection between two running components that would fail on its certificate, if there is one.
// A component that reads its CAs only when it starts is judged by what it read then.
func (w *World) Distrust() (found string) {
	check := func(who, whom, certificate, bundle string) {
		if certificate != "" && !w.verifies(login{certificate, bundle}) {
			found = who + " refuses " + whom
		}
	}
	for _, client := range w.Servers {
		for _, server := range w.Servers {
			for _, c := range connections(client, server) {
				if c.exists {
					from, to := c.client+" on "+client.Hostname, c.server+" on "+server.Hostname
					check(from, to, c.serving.certificate, c.serving.bundle)
					check(to, from, c.login.certificate, c.login.bundle)
				}
			}
		}
	}
	return found
}

// connection is a kind of mutual TLS between two servers.
type connection struct {
	client, server string
	exists         bool
	serving, login login
}

func connections(client, server *Server) []connection {
	var (
		member, peer = cmp.Or(server.etcd, &etcdProcess{}), cmp.Or(client.etcd, &etcdProcess{})
		api, agent   = cmp.Or(client.running(apiServer), &staticPod{}), cmp.Or(client.kubelet, &kubelet{})
		own, other   = client.Disk.Read, server.Disk.Read
	)
	return []connection{
		{"etcd", "etcd", client.etcd != nil && server.etcd != nil, login{other("/etc/etcd/pki/peer.crt"), peer.peerCAs}, login{own("/etc/etcd/pki/peer.crt"), member.peerCAs}},
		{"flanneld", "etcd", client.Systemd.Active(FlannelUnit) && server.etcd != nil,
			login{other("/etc/etcd/pki/server.crt"), own("/etc/flannel/pki/ca.crt")}, login{own("/etc/flannel/pki/client.crt"), member.clientCAs}},
		{"the API server", "etcd", api.manifest != "" && server.etcd != nil,
			login{other("/etc/etcd/pki/server.crt"), api.etcdCAs}, login{own(kubeDir + "pki/apiserver-etcd-client.crt"), member.clientCAs}},
		{"the kubelet", "the API server", agent.registered && server.running(apiServer) != nil,
			login{other(kubeDir + "pki/apiserver.crt"), agent.serverCAs}, login{agent.certificate, other(kubeDir + "pki/ca.crt")}},
		{"the API server", "the kubelet", api.manifest != "" && server.kubelet != nil && server.kubelet.registered,
			login{other("/var/lib/kubelet/pki/kubelet.crt"), own(kubeDir + "pki/ca.crt")}, login{own(kubeDir + "pki/apiserver-kubelet-client.crt"), other(kubeDir + "pki/ca.crt")}},
	}
}

// verifies remembers its answers, since it is asked after every change.
func (w *World) verifies(l login) bool {
	if _, known := w.verified[l]; !known {
		w.verified[l] = Verifies(l.certificate, l.bundle)
	}
	return w.verified[l]
}

// Verifies reports whether a certificate, which intermediate ones may follow, leads to a CA in the bundle.
func Verifies(chain, bundle string) bool {
	opts := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	opts.Roots.AppendCertsFromPEM([]byte(bundle))
	opts.Intermediates.AppendCertsFromPEM([]byte(pki.Pair{Cert: chain}.Others()))
	_, err := pki.Certificates(chain)[0].Verify(opts)
	return err == nil
}

// TrustedCAs returns all the CA certificates that the server's running components trust.
func (s *Server) TrustedCAs() string {
	member, api, agent := cmp.Or(s.etcd, &etcdProcess{}), cmp.Or(s.running(apiServer), &staticPod{}), cmp.Or(s.kubelet, &kubelet{})
	return member.clientCAs + member.peerCAs + api.etcdCAs + agent.serverCAs + cmp.Or(s.docker, &dockerd{}).clientCAs +
		s.Disk.Read(kubeDir+"pki/ca.crt") + s.Disk.Read(kubeDir+"pki/front-proxy-ca.crt") + s.Disk.Read("/etc/flannel/pki/ca.crt")
}

const caDataKey = "    certificate-authority-data: "

// caDataLine returns the line of a kubeconfig that holds a bundle.
func caDataLine(bundle string) string {
	return caDataKey + base64.StdEncoding.EncodeToString([]byte(bundle)) + "\n"
}

// caData returns the bundle in a kubeconfig.
func caData(kubeconfig string) string {
	_, rest, _ := strings.Cut(kubeconfig, caDataKey)
	line, _, _ := strings.Cut(rest, "\n")
	bundle, _ := base64.StdEncoding.DecodeString(line) // A kubeconfig that cannot be read trusts nothing.
	return string(bundle)
}
