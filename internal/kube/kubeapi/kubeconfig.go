package kubeapi

import (
	"encoding/base64"
	"net/netip"

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

// AdminRequest describes the certificate in the user's kubeconfig. Its permissions come from a role binding, so they can be revoked.
func AdminRequest() pki.Request {
	return pki.Request{Name: "kcl-admin", Groups: []string{"kubeadm:cluster-admins"}, Client: true}
}

// Kubeconfig describes the user's kubeconfig for one cluster.
type Kubeconfig struct {
	// Name is that of the context, the cluster and the user.
	Name   string
	Server netip.Addr
	// Others holds further API addresses, each by the suffix of its context's name.
	Others map[string]netip.Addr
	CA     string
	// Client is the user's certificate, unless the user logs in with OIDC.
	Client pki.Pair
	OIDC   *spec.OIDC
}

// Config returns the cluster, user and context entries.
func (k Kubeconfig) Config() *clientapi.Config {
	config := clientapi.NewConfig()
	add := func(name string, server netip.Addr) {
		config.Clusters[name] = &clientapi.Cluster{Server: kubeadm.ServerURL(server), CertificateAuthorityData: []byte(k.CA)}
		config.Contexts[name] = &clientapi.Context{Cluster: name, AuthInfo: k.Name}
	}
	add(k.Name, k.Server)
	for suffix, server := range k.Others {
		// No cluster's name has a dot, so these names cannot collide with another cluster's.
		add(k.Name+"."+suffix, server)
	}
	config.AuthInfos[k.Name] = &clientapi.AuthInfo{ClientCertificateData: []byte(k.Client.Cert), ClientKeyData: []byte(k.Client.Key)}
	if k.OIDC != nil {
		config.AuthInfos[k.Name] = &clientapi.AuthInfo{Exec: kubelogin(*k.OIDC)}
	}
	config.CurrentContext = k.Name
	return config
}

// kubelogin has kubectl get its tokens from the plugin kubelogin.
func kubelogin(oidc spec.OIDC) *clientapi.ExecConfig {
	args := []string{"oidc-login", "get-token", "--oidc-issuer-url=" + oidc.IssuerURL, "--oidc-client-id=" + oidc.ClientID}
	for _, scope := range oidc.Scopes {
		args = append(args, "--oidc-extra-scope="+scope)
	}
	if oidc.CA != "" {
		args = append(args, "--certificate-authority-data="+base64.StdEncoding.EncodeToString([]byte(oidc.CA)))
	}
	return &clientapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "kubectl", Args: args, InteractiveMode: clientapi.IfAvailableExecInteractiveMode,
	}
}

// Text returns the kubeconfig as a file of its own.
func (k Kubeconfig) Text() ([]byte, error) { return clientcmd.Write(*k.Config()) }

// JSON is Text as one line of JSON, which kubectl reads too.
func (k Kubeconfig) JSON() ([]byte, error) {
	text, err := k.Text()
	if err == nil {
		text, err = yaml.YAMLToJSON(text)
	}
	return append(text, '\n'), err
}
