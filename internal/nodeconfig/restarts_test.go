package nodeconfig_test

import (
	"path"
	"slices"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/swarm/dockerd"
	"example.com/kcl/internal/testkit/fixture"
)

func TestEveryFileThatAServiceReadsAtItsStartIsRolled(t *testing.T) {
	const (
		swarmFile = "engine: swarm\n"
		audit     = "api: {extraArgs: {audit-policy-file: /etc/audit.yaml}}\nfiles: [{path: /etc/audit.yaml, content: x}, {path: /etc/motd, content: x}]"
	)
	for _, c := range []struct {
		file, stale     string
		rolled, runtime bool
	}{
		{audit, "/etc/audit.yaml", true, false},
		{audit, "/etc/motd", false, false},
		{"", "/etc/kubernetes/kubeadm.yaml", true, false},
		{"", "/etc/etcd/etcd.env", true, false},
		{"", "/etc/containerd/config.toml", true, true},
		{"", "/etc/sysconfig/flanneld", false, false},
		{"", "/etc/kcl/hosts", false, false},
		{"kubelet: {resolvConf: /etc/pods.conf}\nfiles: [{path: /etc/pods.conf, content: x}]", "/etc/pods.conf", true, false},
		{"files: [{path: /etc/systemd/system/containerd.service.d/a.conf, content: '[Service]'}]", "/etc/systemd/system/containerd.service.d/a.conf", true, true},
		{"units: [{name: kubelet.service, dropIns: [{name: a.conf, content: '[Service]'}]}]", "/etc/systemd/system/kubelet.service.d/a.conf", true, false},
		{swarmFile, path.Dir(dockerd.ServerCertFile) + "/server.key", true, true},
		{swarmFile + "files: [{path: /etc/docker/daemon.json, content: '{}'}]", "/etc/docker/daemon.json", true, true},
	} {
		n := fixture.FinishedCluster(t, c.file)[0]
		stale := slices.DeleteFunc(fixture.Render(n, nodeconfig.Files).AllFiles(), func(f bootstrap.File) bool { return f.Path != c.stale })
		startup := func(string) bool { return false }
		if !n.Cluster.Swarm() {
			startup = kubeadm.FindStartupFiles(n.Cluster, n.Node).Has
		}
		if got := nodeconfig.RestartsFor(n, stale, startup); len(stale) != 1 || (got.Files != nil) != c.rolled || got.Runtime != c.runtime {
			t.Errorf("%s: %d such files, and %+v", c.stale, len(stale), got)
		}
	}
}
