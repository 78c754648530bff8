package kubeaddons

import (
	"context"
	"encoding/base64"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/pki"
)

// trust adds the step that corrects the objects which keep a CA or a token that has been replaced. They do so after a rotation
// of the CA, and again after the restore of a snapshot from before it.
func (b Installer) trust() *engine.Step {
	return b.addStep(engine.Step{
		ID: "addon/trust", Title: "CAs and tokens in the cluster", Fix: "See `kcl doctor`, then run the same command again.",
		Check: engine.Sequence(b.API.Check(b.clusterInfoHasCA), b.API.Check(b.extensionServersRefuseRetiredCAs), b.API.Check(b.legacyTokensReplaced)),
	})
}

// clusterInfoHasCA checks the ConfigMap from which a joining node takes the CA.
func (b Installer) clusterInfoHasCA(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	maps := api.Core.ConfigMaps(metav1.NamespacePublic)
	info, err := maps.Get(ctx, "cluster-info", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return engine.Done(""), nil
	} else if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	old := info.Data["kubeconfig"]
	wanted := regexp.MustCompile(`(certificate-authority-data: ).*`).ReplaceAllString(old, "${1}"+base64.StdEncoding.EncodeToString([]byte(b.CA.Cert)))
	if wanted == old {
		return engine.Done(""), nil
	}
	return engine.Change("put the CA in the ConfigMap kube-public/cluster-info", func(ctx context.Context) error {
		info.Data["kubeconfig"] = wanted
		_, err := maps.Update(ctx, info, metav1.UpdateOptions{})
		return kubeapi.ClassifyWrite(err)
	}), nil
}

// extensionServersRefuseRetiredCAs checks the ConfigMap that tells servers such as metrics-server which clients to trust.
// The API server only ever adds CAs to it, and creates it again from its own files when it has been deleted.
func (b Installer) extensionServersRefuseRetiredCAs(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	const name = "extension-apiserver-authentication"
	maps := api.Core.ConfigMaps(metav1.NamespaceSystem)
	found, err := maps.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return engine.Done(""), nil
	} else if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	retired := pki.Certificates(b.Rotation.RetiredKeys)
	for _, trusted := range pki.Certificates(found.Data["client-ca-file"] + found.Data["requestheader-client-ca-file"]) {
		if slices.ContainsFunc(retired, trusted.Equal) {
			return engine.Change("delete the ConfigMap kube-system/"+name+", which has a retired CA", func(ctx context.Context) error {
				return kubeapi.ClassifyWrite(maps.Delete(ctx, name, metav1.DeleteOptions{}))
			}), nil
		}
	}
	return engine.Done(""), nil
}

// legacyTokensReplaced checks the Secrets that hold a service account's token. The controller manager fills in one that has none.
func (b Installer) legacyTokensReplaced(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	list, err := api.Core.Secrets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)})
	if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	former := pki.KeyIDs(b.Rotation.RetiredKeys + b.FormerSigningKeys)
	for _, secret := range list.Items {
		if slices.Contains(former, pki.TokenKeyID(string(secret.Data[corev1.ServiceAccountTokenKey]))) && (secret.Immutable == nil || !*secret.Immutable) {
			return engine.Change("replace the token in the Secret "+secret.Namespace+"/"+secret.Name, func(ctx context.Context) error {
				delete(secret.Data, corev1.ServiceAccountTokenKey)
				_, err := api.Core.Secrets(secret.Namespace).Update(ctx, &secret, metav1.UpdateOptions{})
				return kubeapi.ClassifyWrite(err)
			}), nil
		}
	}
	return engine.Done(""), nil
}
