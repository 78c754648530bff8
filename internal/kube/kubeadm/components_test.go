package kubeadm

import (
	"testing"

	"example.com/kcl/internal/spec"
)

func TestTheFilesThatAComponentReadsAtItsStartAreFound(t *testing.T) {
	cluster := spec.Defaults()
	cluster.API.ExtraArgs = map[string]string{
		"audit-policy-file": "/etc/audit.yaml", "audit-log-path": "/var/log/audit/log", "encryption-provider-config": PKIDir + "encryption.yaml",
	}
	cluster.Kubeadm = spec.Settings{"scheduler": object{"extraVolumes": []any{object{"hostPath": "/etc/scheduler/"}}}}
	var m spec.Node
	for _, path := range []string{"/etc/audit.yaml", PKIDir + "encryption.yaml", "/etc/scheduler/config.yaml", "/etc/motd"} {
		m.Files = append(m.Files, spec.File{Path: path})
	}
	files := FindStartupFiles(cluster, m)
	for path, want := range map[string]string{
		"/etc/audit.yaml": "kube-apiserver", PKIDir + "encryption.yaml": "kube-apiserver", "/etc/scheduler/config.yaml": "kube-scheduler",
		"/etc/motd": "", "/var/log/audit/log": "",
	} {
		got := ""
		for _, c := range files.Readers([]string{path}) {
			got += c.Name
		}
		if got != want || files.Has(path) != (want != "") {
			t.Errorf("%s is read by %q, want %q", path, got, want)
		}
	}
}

func TestAChangedSecurityFileRestartsTheAPIServer(t *testing.T) {
	files := FindStartupFiles(spec.Defaults(), spec.Node{})
	for _, file := range []string{encryptionConfigFile, auditPolicyFile, admissionConfigFile, authenticationConfigFile} {
		if readers := files.Readers([]string{file}); len(readers) != 1 || readers[0] != APIServer() {
			t.Errorf("%s is read by %v", file, readers)
		}
	}
}
