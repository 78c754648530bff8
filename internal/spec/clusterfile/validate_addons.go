package clusterfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/kcl/internal/spec"
)

func checkAddons(r *report, c *spec.Cluster) {
	if c.KubeletsRequestCertificates() {
		r.warn("kubelet.serverTLSBootstrap",
			"kcl approves the kubelets' certificate requests only while it runs, so without an approver in the cluster, logs and exec fail once these certificates expire",
			"Remove the setting: with security.verifyKubelets, kcl gives each kubelet a certificate that lasts as long as the CA.")
	}
	a := c.Addons
	if a.Ingress != "" {
		r.oneOf("addons.ingress", a.Ingress, "Addons.ingress")
	}
	checkHasCredential(r, c.Identity, "addons.cloudController", a.CloudController != nil && *a.CloudController)
	checkHasCredential(r, c.Identity, "addons.cinderCSI", a.CinderCSI != nil && *a.CinderCSI)
	checkHasCredential(r, c.Identity, "addons.ingress", a.Ingress == spec.IngressOctavia)
	checkStorageClasses(r, a.StorageClasses)
	for i, m := range a.Manifests {
		switch field := spec.ManifestField(i); {
		case (m.From == "") == (strings.TrimSpace(m.Content) == ""):
			r.add(field, "Give a local file in from, or the objects' YAML in content.", "a manifest needs just one of from and content")
		case matches(`(?i)https?://.*`, m.From):
			r.add(field, "Download it, and name the file.", "a manifest is a local file, not an address")
		}
	}
}

func checkStorageClasses(r *report, classes []spec.StorageClass) {
	for i, class := range classes {
		field, earlier := fmt.Sprintf("addons.storageClasses[%d].", i), classes[:i]
		if len(validation.IsDNS1123Subdomain(class.Name)) > 0 {
			r.add(field+"name", "Use lower-case letters, digits, dots and dashes.", "%q is not a name for a StorageClass", class.Name)
		} else if slices.ContainsFunc(earlier, func(c spec.StorageClass) bool { return c.Name == class.Name }) {
			r.add(field+"name", "Keep one of the two.", "%q is listed twice", class.Name)
		}
		if class.Default && slices.ContainsFunc(earlier, func(c spec.StorageClass) bool { return c.Default }) {
			r.add(field+"default", "Keep it on one of the two.", "an earlier class is the default already")
		}
		if class.ReclaimPolicy != "" {
			r.oneOf(field+"reclaimPolicy", class.ReclaimPolicy, "StorageClass.reclaimPolicy")
		}
	}
}

func checkHasCredential(r *report, id spec.Identity, field string, on bool) {
	if on && id.Mode == spec.IdentityNone {
		r.add(field, "Turn it off, or choose another identity.mode.", "this add-on needs a cloud credential, and identity.mode is none")
	}
}

func checkSecurity(r *report, c *spec.Cluster) {
	r.oneOf("security.podSecurity", cmp.Or(c.Security.PodSecurity, spec.PodSecurityNone), "Security.podSecurity")
	if c.Addons.MetricsServer && !c.Security.VerifyKubelets {
		r.addIfWritten("addons.metricsServer", "Set security.verifyKubelets to true, or addons.metricsServer to false.",
			"metrics-server verifies the kubelets' certificates, which only security.verifyKubelets gives them")
	}
}
