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
	releases := map[string]bool{}
	for i, chart := range a.Charts {
		field := fmt.Sprintf("addons.charts[%d].", i)
		checkChart(r, field, chart)
		r.once(releases, field+"name", chart.String())
	}
	for i, m := range a.Manifests {
		switch field := spec.ManifestField(i); {
		case (m.From == "") == (strings.TrimSpace(m.Content) == ""):
			r.add(field, "Give a local file in from, or the objects' YAML in content.", "a manifest needs just one of from and content")
		case matches(`(?i)https?://.*`, m.From):
			r.add(field, "Download it, and name the file.", "a manifest is a local file, not an address")
		}
	}
}

func checkChart(r *report, prefix string, chart spec.Chart) {
	const longestRelease = 53
	if len(validation.IsDNS1123Label(chart.Name)) > 0 || len(chart.Name) > longestRelease {
		r.add(prefix+"name", fmt.Sprintf("Use up to %d lower-case letters, digits and dashes.", longestRelease), "%q is not a name for a Helm release", chart.Name)
	}
	if len(validation.IsDNS1123Label(chart.InNamespace())) > 0 {
		r.add(prefix+"namespace", "Use up to 63 lower-case letters, digits and dashes.", "%q is not a name for a namespace", chart.Namespace)
	}
	const withoutLogin = `[^@?\s]+(@sha256:[0-9a-f]+)?`
	switch {
	case chart.Chart == "":
		r.add(prefix+"chart", "Give a chart's name together with repo, an oci:// reference, or a local path.", "a chart is required")
	case chart.Repo != "" && !matches(`https?://`+withoutLogin, chart.Repo):
		r.add(prefix+"repo", "Write a URL like https://charts.example.org. An oci:// reference goes in chart, with no repo.", "this is not an HTTP or HTTPS address without a login")
	case chart.Repo != "" && !matches(`\w[\w.-]*`, chart.Chart):
		r.add(prefix+"chart", "With repo, write the chart's name alone.", "this is not the name of a chart")
	case chart.Repo == "" && !chart.IsLocal() && !matches(`(oci|https?)://`+withoutLogin, chart.Chart):
		r.add(prefix+"chart", "Write a reference like oci://registry.example.org/charts/NAME. For a login, use `helm registry login`.", "this is not an oci://, HTTP or HTTPS address without a login")
	case chart.IsLocal() && chart.Version != "":
		r.add(prefix+"version", "Remove it, or add the repo that has this chart.", "without repo, %q is a local path, and has no versions to choose from", chart.Chart)
	case chart.Version == "" && (chart.Repo != "" || matches(`oci://.*/[^/:@]*`, chart.Chart)):
		r.add(prefix+"version", "Add a version, so that the file always installs the same chart.", "a version is required")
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
			r.add(field+"default", "Set default on only one class.", "an earlier class is already the default")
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
