package kubeconfig

import (
	"crypto/x509"
	"encoding/json"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// extensionName is the kubeconfig extension that holds the cluster's ID in each entry that kcl merges.
const extensionName = "kcl"

// Owner identifies a cluster's entries.
type Owner struct {
	ID string
	// Name is the usual name of its entries, and CA its present and former CA certificates in PEM. They identify entries that have no
	// extension, such as those that `kcl kubeconfig` prints. CA may be empty.
	Name, CA string
}

// OwnerOf returns the owner of a cluster's entries. The store may be nil.
func OwnerOf(cluster resource.Owner, store *state.Store) Owner {
	owner := Owner{ID: cluster.ID, Name: AdminContext(cluster.Name)}
	if store != nil {
		owner.CA = store.Cluster().Keys[state.KubernetesCA].Cert + store.Cluster().Rotation.RetiredKeys
	}
	return owner
}

// AdminContext names the context of a cluster's administrator.
func AdminContext(cluster string) string { return "kcl-" + cluster }

// owns reports whether kcl added that entry of the file, which may be nil, for this cluster.
func (o Owner) owns(all files, f *file, kind section, name string) bool {
	if f == nil || !kind.has(f.config, name) {
		return false
	}
	switch kind {
	case clusters:
		return o.ownsCluster(name, f.config.Clusters[name])
	case users:
		user := f.config.AuthInfos[name]
		return taggedID(user.Extensions) == o.ID || o.isUsualName(name) && o.signed(user.ClientCertificateData)
	default:
		c := f.config.Contexts[name]
		if taggedID(c.Extensions) != o.ID && !o.isUsualName(name) {
			return false
		}
		// A context that was pointed at another cluster is that cluster's now.
		if home := all.seenFrom(f, clusters, c.Cluster); home != nil {
			return o.owns(all, home, clusters, c.Cluster)
		}
		return taggedID(c.Extensions) == o.ID
	}
}

func (o Owner) ownsCluster(name string, cluster *clientapi.Cluster) bool {
	ca := string(cluster.CertificateAuthorityData)
	isOurs := o.signed(cluster.CertificateAuthorityData)
	if ca != "" && o.CA != "" && !isOurs {
		return false
	}
	return taggedID(cluster.Extensions) == o.ID || o.isUsualName(name) && isOurs
}

func (o Owner) isUsualName(name string) bool {
	return regexp.MustCompile(`^(.+@)?` + regexp.QuoteMeta(o.Name) + `(\.node-[0-9]+)?$`).MatchString(name)
}

// signed reports whether one of the cluster's CAs issued a certificate, expired or not. A CA has issued its own.
func (o Owner) signed(certPEM []byte) bool {
	certs := pki.Certificates(string(certPEM))
	return len(certs) > 0 && slices.ContainsFunc(pki.Certificates(o.CA), func(ca *x509.Certificate) bool { return certs[0].CheckSignatureFrom(ca) == nil })
}

func taggedID(extensions map[string]runtime.Object) string {
	var tag struct {
		ClusterID string `json:"clusterID"`
	}
	if raw, ok := extensions[extensionName].(*runtime.Unknown); ok {
		_ = json.Unmarshal(raw.Raw, &tag) // An extension that cannot be parsed names no cluster.
	}
	return tag.ClusterID
}
