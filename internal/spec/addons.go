package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// The values of addons.ingress.
const (
	IngressNone    = "none"
	IngressOctavia = "octavia"
)

// Chart is a Helm release.
type Chart struct {
	Name string `json:"name"`
	// Chart is the name of a chart in Repo. Without Repo, it is an oci:// reference, a URL or a local path.
	Chart   string `json:"chart"`
	Repo    string `json:"repo,omitempty"`
	Version string `json:"version,omitempty"`
	// An empty Namespace means the one named default.
	Namespace string   `json:"namespace,omitempty"`
	Values    Settings `json:"values,omitempty"`
}

// IsLocal reports whether the chart is a directory or an archive on the user's machine.
func (c Chart) IsLocal() bool { return c.Repo == "" && !strings.Contains(c.Chart, "://") }

// InNamespace returns the release's namespace.
func (c Chart) InNamespace() string { return cmp.Or(c.Namespace, "default") }

func (c Chart) String() string { return c.InNamespace() + "/" + c.Name }

// Manifest holds the user's own Kubernetes objects, as a local file or directory, or as text.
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
	hasOwn := func(files []File) bool {
		return slices.ContainsFunc(files, func(f File) bool { return f.Path == KubeletCertFile })
	}
	file, _ := c.Kubelet["tlsCertFile"].(string)
	return c.Security.VerifyKubelets && file == "" && !hasOwn(c.Files) && !hasOwn(c.ControlPlane.Files) &&
		!slices.ContainsFunc(c.Workers, func(p Pool) bool { return hasOwn(p.Files) })
}
