package nodeconfig_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/testkit/fixture"
)

const (
	kubeletUnitPath = "/etc/systemd/system/kubelet.service"
	etcdUnitPath    = "/etc/systemd/system/etcd.service"
	kubeadmPath     = "/etc/kubernetes/kubeadm.yaml"
	withCrictl      = "components: {crictl: {version: 1.36.0}}\n"
)

func filesByPath(t *testing.T, n inventory.Node) map[string]bootstrap.File {
	t.Helper()
	config := fixture.Render(n, nodeconfig.Files)
	if err := config.Lint(); err != nil {
		t.Fatal(err)
	}
	files := map[string]bootstrap.File{}
	for _, f := range config.AllFiles() {
		files[f.Path] = f
	}
	return files
}

func TestNodeFeaturesGiveWayToTheUsersSettings(t *testing.T) {
	for _, c := range []struct{ file, path, has, lacks string }{
		{"", kubeletUnitPath, "--config-dir=/run/kcl-kubelet $KUBELET_EXTRA_ARGS\n", ""},
		{"kubelet: {systemReserved: {cpu: 1m}}", kubeletUnitPath, "$KUBELET_EXTRA_ARGS\n", "--config-dir"},
		{"", kubeadmPath, "enableProfilingHandler: false", "viction"},
		{"kubelet: {enableProfilingHandler: true}", kubeadmPath, "enableProfilingHandler: true", ""},
		{"kubelet: {evictionHard: {memory.available: 1Gi}}", kubeadmPath, "mergeDefaultEvictionSettings: true", ""},
		{"", kubeadmPath, "shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 10s", ""},
		{"kubelet: {shutdownGracePeriod: 5s}", kubeadmPath, "shutdownGracePeriod: 5s", "CriticalPods"},
		{"kubelet: {featureGates: {GracefulNodeShutdown: false}}", kubeadmPath, "", "shutdownGracePeriod"},
		{"", kubeadm.ShutdownDelayFile, "InhibitDelayMaxSec=30\n", ""},
		{"kubelet: {shutdownGracePeriod: 2m}", kubeadm.ShutdownDelayFile, "InhibitDelayMaxSec=120\n", ""},
		{"kubelet: {shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 40}, {priority: 9, shutdownGracePeriodSeconds: 5}]}",
			kubeadm.ShutdownDelayFile, "InhibitDelayMaxSec=45\n", ""},
		{`files: [{path: /etc/systemd/logind.conf.d/a.conf, content: "[Login]\nInhibitDelayMaxSec=99"}]`, kubeadm.ShutdownDelayFile, "", "Login"},
		{withCrictl, "/etc/crictl.yaml", "runtime-endpoint: unix:///run/containerd/containerd.sock", ""},
		{withCrictl, "/etc/kcl/components/crictl.env", "/kubernetes-sigs/cri-tools/releases/download/v1.36.0/crictl-v1.36.0-linux-amd64.tar.gz.sha256", ""},
		{withCrictl + "files: [{path: /etc/crictl.yaml, content: mine}]", "/etc/crictl.yaml", "mine", "endpoint"},
		{"engine: swarm", install.KeysOnlyFile, "PasswordAuthentication no", ""},
		{"engine: swarm", etcd.DefragEnvFile, "/etc/flannel/pki/root.key", ""},
		{"files: [{path: /etc/ssh/sshd_config.d/a.conf, content: PasswordAuthentication yes}]", install.KeysOnlyFile, "", "Password"},
		{"files: [{path: /etc/ssh/sshd_config, content: UsePAM yes}]", install.KeysOnlyFile, "PasswordAuthentication no", ""},
		{"files: [{path: /etc/ssh/sshd_config, content: UsePAM yes}]", install.KeysOnlyEnvFile, "", "KCL"},
	} {
		got := filesByPath(t, fixture.FinishedCluster(t, c.file)[0])[c.path].Content
		if !strings.Contains(got, c.has) || c.lacks != "" && strings.Contains(got, c.lacks) {
			t.Errorf("with %q, %s must have %q and lack %q:\n%s", c.file, c.path, c.has, c.lacks, got)
		}
	}
}

func TestHardeningTightensModes(t *testing.T) {
	n := fixture.FinishedCluster(t, "")[0]
	on, off := filesByPath(t, n), filesByPath(t, fixture.WithoutFeatures(n))
	for path, want := range map[string][2]fs.FileMode{kubeletUnitPath: {0o600, 0o644}, etcdUnitPath: {0o600, 0o644}, "/etc/etcd/pki/server.key": {0o640, 0o600}} {
		if got := [2]fs.FileMode{on[path].Mode, off[path].Mode}; got != want {
			t.Errorf("%s has the modes %v with and without hardening, not %v", path, got, want)
		}
	}
	if !strings.Contains(on[etcdUnitPath].Content, "User=etcd") || strings.Contains(off[etcdUnitPath].Content, "User=") {
		t.Error("etcd's user does not follow security.harden")
	}
}

func TestChangesToEtcdsUnitAndTheKubeletsArgumentsAreRolled(t *testing.T) {
	n := fixture.FinishedCluster(t, "files: [{path: /etc/default/kubelet, content: KUBELET_EXTRA_ARGS=--max-pods=77}]")[0]
	rolled := func(n inventory.Node, path string) nodeconfig.PendingRestart {
		return nodeconfig.RestartsFor(n, []bootstrap.File{filesByPath(t, n)[path]}, func(string) bool { return false })
	}
	if !rolled(n, etcdUnitPath).Etcd || rolled(n, "/etc/default/kubelet").Files == nil || rolled(n, install.KeysOnlyFile).Files != nil {
		t.Error("etcd's unit and the kubelet's arguments must wait for the node's turn, and sshd's drop-in need not")
	}
	plain := fixture.WithoutFeatures(n)
	if rolled(plain, "/etc/default/kubelet").Files != nil {
		t.Error("a kubelet that does not read the file needs no restart")
	}
}

func TestAFeatureThatIsOffIsRemovedButForTheUsersFiles(t *testing.T) {
	n := fixture.FinishedCluster(t, withCrictl+"files: [{path: /etc/crictl.yaml, content: mine}]")[0]
	off := fixture.WithoutFeatures(n)
	before, after := filesByPath(t, n), filesByPath(t, off)
	for _, feature := range nodeconfig.Features(off) {
		_, had := before[feature.Marker]
		_, has := after[feature.Marker]
		script := nodeconfig.RemovalScript(off, feature)
		if feature.Enabled || !had || has || !strings.Contains(script, feature.Marker) || strings.Contains(script, "/etc/crictl.yaml") {
			t.Errorf("%s: marker before %v and after %v, removed by:\n%s", feature.Title, had, has, script)
		}
	}
	if timer := "kcl-etcd-defrag.timer"; !slices.Contains(nodeconfig.DownloadUnits(n), timer) || slices.Contains(nodeconfig.DownloadUnits(off), timer) {
		t.Error("the timer must be started where it is on, and nowhere else")
	}
}
