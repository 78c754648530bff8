package spec

import (
	"fmt"
	"slices"
)

// The values of addons.ingress.
const (
	IngressNone    = "none"
	IngressOctavia = "octavia"
)

// Manifest holds the user's own Kubernetes objects, as a local file or as text.
type Manifest struct {
	From    string `json:"from,omitempty"`
	Content string `json:"content,omitempty" read:"exact"`
}

// ManifestField names the i-th manifest in messages.
func ManifestField(i int) string { return fmt.Sprintf("addons.manifests[%d]", i) }

// KubeletCertFile is where a kubelet looks for its serving certificate, unless its settings name another file.
const KubeletCertFile = "/var/lib/kubelet/pki/kubelet.crt"

// KubeletsRequestCertificates reports whether the user has the kubelets ask the cluster's CA for their serving certificates.
func (c *Cluster) KubeletsRequestCertificates() bool { return c.Kubelet["serverTLSBootstrap"] == true }

// VerifiesKubelets reports whether the kubelets' serving certificates are checked against the cluster's CA.
// They are not where the user brings certificates of their own, which may come from any CA.
func (c *Cluster) VerifiesKubelets() bool {
	hasOwn := func(p Pool) bool {
		return slices.ContainsFunc(p.Files, func(f File) bool { return f.Path == KubeletCertFile })
	}
	file, _ := c.Kubelet["tlsCertFile"].(string)
	return c.Security.VerifyKubelets && file == "" && !slices.ContainsFunc(c.Pools(), hasOwn)
}
