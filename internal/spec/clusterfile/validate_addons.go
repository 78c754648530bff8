package clusterfile

import (
	"cmp"
	"strings"

	"example.com/kcl/internal/spec"
)

func (v *validator) addons() {
	if v.KubeletsRequestCertificates() {
		v.Warnings = append(v.Warnings, v.Problem("kubelet.serverTLSBootstrap",
			"kcl approves the kubelets' certificate requests only while it runs, so without an approver in the cluster, logs and exec fail once these certificates expire",
			"Remove the setting: with security.verifyKubelets, kcl gives each kubelet a certificate that lasts as long as the CA."))
	}
	a := v.Addons
	if a.Ingress != "" {
		v.oneOf("addons.ingress", a.Ingress, "Addons.ingress")
	}
	v.needsCredential("addons.cloudController", a.CloudController != nil && *a.CloudController)
	v.needsCredential("addons.cinderCSI", a.CinderCSI != nil && *a.CinderCSI)
	v.needsCredential("addons.ingress", a.Ingress == spec.IngressOctavia)
	for i, m := range a.Manifests {
		switch field := spec.ManifestField(i); {
		case (m.From == "") == (strings.TrimSpace(m.Content) == ""):
			v.report(field, "Give a local file in from, or the objects' YAML in content.", "a manifest needs just one of from and content")
		case matches(`(?i)https?://.*`, m.From):
			v.report(field, "Download it, and name the file.", "a manifest is a local file, not an address")
		}
	}
}

func (v *validator) needsCredential(field string, on bool) {
	if on && v.Identity.Mode == spec.IdentityNone {
		v.report(field, "Turn it off, or choose another identity.mode.", "this add-on needs a cloud credential, and identity.mode is none")
	}
}

func (v *validator) security() {
	v.oneOf("security.podSecurity", cmp.Or(v.Security.PodSecurity, spec.PodSecurityNone), "Security.podSecurity")
	if v.Addons.MetricsServer && !v.Security.VerifyKubelets {
		v.reportWritten("addons.metricsServer", "Set security.verifyKubelets to true, or addons.metricsServer to false.",
			"metrics-server verifies the kubelets' certificates, which only security.verifyKubelets gives them")
	}
}
