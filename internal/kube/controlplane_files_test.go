package kube

import (
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestTheFilesThatAComponentReadsAtItsStartAreFound(t *testing.T) {
	cluster := spec.Defaults()
	cluster.API.ExtraArgs = map[string]string{
		"audit-policy-file": "/etc/audit.yaml", "audit-log-path": "/var/log/audit/log", "encryption-provider-config": pkiDir + "encryption.yaml",
	}
	cluster.Kubeadm = spec.Settings{"scheduler": object{"extraVolumes": []any{object{"hostPath": "/etc/scheduler/"}}}}
	var m Machine
	for _, path := range []string{"/etc/audit.yaml", pkiDir + "encryption.yaml", "/etc/scheduler/config.yaml", "/etc/motd"} {
		m.Files = append(m.Files, spec.File{Path: path})
	}
	files := NewControlPlaneFiles(m, cluster)
	for path, want := range map[string]string{
		"/etc/audit.yaml": "kube-apiserver", pkiDir + "encryption.yaml": "kube-apiserver", "/etc/scheduler/config.yaml": "kube-scheduler",
		"/etc/motd": "", "/var/log/audit/log": "",
	} {
		got := ""
		for _, c := range files.readers([]string{path}) {
			got += c.program
		}
		if got != want || files.Has(path) != (want != "") {
			t.Errorf("%s is read by %q, want %q", path, got, want)
		}
	}
}

func TestAnArgumentReachesTheAPIServerAsItWasWritten(t *testing.T) {
	// The kubelet turns $$ into $, and $(NAME) into a variable's value.
	expand := strings.NewReplacer("$$", "$", "$(HOME)", "/root")
	for _, value := range []string{"a $$b", "$(HOME)", "$$(HOME)", "$$$", "^a$", "$x $ 集群"} {
		cluster := spec.Defaults()
		cluster.API.ExtraArgs = map[string]string{"oidc-client-id": value}
		written := setting[string](apiServer(cluster, nil)["extraArgs"].([]any)[0].(object), "value")
		if got := expand.Replace(written); got != value {
			t.Errorf("%q is written as %q, and arrives as %q", value, written, got)
		}
	}
}
