package nodeconfig

import (
	"context"
	"path"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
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
		m := fixture.FinishedCluster(t, c.file)[0]
		stale := slices.DeleteFunc(fixture.Must(Files(m)).AllFiles(), func(f bootstrap.File) bool { return f.Path != c.stale })
		startup := func(string) bool { return false }
		if !m.Cluster.Swarm() {
			startup = kubeadm.FindStartupFiles(m.Cluster, m.Node).Has
		}
		if got := RestartsFor(m, stale, startup); len(stale) != 1 || (got.Files != nil) != c.rolled || got.Runtime != c.runtime {
			t.Errorf("%s: %d such files, and %+v", c.stale, len(stale), got)
		}
	}
}

func TestNoNodeInServiceGetsItsFilesBeforeTheOneAheadOfItIsBack(t *testing.T) {
	all := fixture.FinishedCluster(t, "engine: swarm\n")
	c := converge.NewBuilder(nil, fixture.Must(connect.New(all, all, session.Env{})))
	// A step that never ends keeps every other from being checked, so no node is dialled.
	gate := c.Graph.Add(engine.Step{ID: "gate", Check: func(context.Context) (engine.Verdict, error) { return engine.Wait("ever"), nil }})
	converge.PrepareSteps(c, converge.RollingRestart(c, slices.Repeat([]*engine.Step{gate}, len(all))), nil)
	needs := map[string][]string{}
	for _, step := range fixture.Must(engine.Plan(t.Context(), c.Graph)) {
		needs[step.ID] = step.Needs
	}
	for i, m := range all {
		if !slices.Contains(needs["files/"+m.Name], "restart/"+m.Name) || i > 0 && !slices.Contains(needs["restart/"+m.Name], "restart/"+all[i-1].Name) {
			t.Errorf("the files of %s wait for %v, and its restart for %v", m.Name, needs["files/"+m.Name], needs["restart/"+m.Name])
		}
	}
}

func TestARollbackKeepsTheComponentsThatStoreData(t *testing.T) {
	good, failed := rollout.wishFor("1.33.4", "i", 1).File, rollout.wishFor("1.34.3", "i", 1).File
	good.Components.Etcd.Version, failed.Components.Etcd.Version = "3.5.21", "3.6.4"
	failed.API.ExtraArgs = map[string]string{"oidc-clientid": "x"}
	if got := failed.Software().RolledBack(good.Software()); got.Version != "1.33.4" || got.ExtraArgs != nil || got.Components.Etcd.Version != "3.6.4" {
		t.Errorf("%+v", got)
	}
}

func TestAnAPIServerThatHasRunKeepsItsNewSettingsInARollback(t *testing.T) {
	good, failed := rollout.wishFor("1.34.3", "i", 1).File, rollout.wishFor("1.34.3", "i", 1).File
	failed.API.ExtraArgs = map[string]string{"encryption-provider-config": "/etc/keys.yaml"}
	failed.Kubeadm, failed.Kubelet = spec.Settings{"scheduler": "new"}, spec.Settings{"maxPods": 7}
	for kind, want := range map[string]string{
		maintenance.kindAPIServerBack: "", maintenance.kindComponents: "api", "ready": "api scheduler", "post-bootstrap": "api scheduler kubelet", "ssh": "api scheduler kubelet",
	} {
		software, differs := maintenance.lastGood(failed.Software(), good.Software(), kind)
		var kept []string
		for i, size := range []int{len(software.ExtraArgs), len(software.Kubeadm), len(software.Kubelet)} {
			if size > 0 {
				kept = append(kept, []string{"api", "scheduler", "kubelet"}[i])
			}
		}
		if strings.Join(kept, " ") != want || differs != (len(kept) < 3) {
			t.Errorf("after a failure of %s, the node keeps %q", kind, kept)
		}
	}
}

func TestGivingUpFilesKeepsThoseThatTheAPIServerHasRunWith(t *testing.T) {
	record := state.Cluster{Spec: &spec.Cluster{}, Local: map[string]state.LocalFile{"/local from a": {SHA256: "old"}}}
	record.Spec.Files = []spec.File{{Path: "/keys", Content: "old"}, {Path: "/scheduler", Content: "old"}, {Path: "/local", From: "a"}}
	former := record.ControlPlaneFiles()
	record.Spec, record.FormerFiles, record.Local = &spec.Cluster{}, &former, map[string]state.LocalFile{"/local from a": {SHA256: "new"}}
	record.Spec.Files = []spec.File{{Path: "/keys", Content: "new"}, {Path: "/scheduler", Content: "new"}, {Path: "/local", From: "a"}, {Path: "/added"}}

	maintenance.giveUpFiles(&record, []string{"/keys"})
	want := []spec.File{{Path: "/scheduler", Content: "old"}, {Path: "/local", From: "a"}, {Path: "/keys", Content: "new"}}
	if !slices.Equal(record.Spec.Files, want) || record.Local["/local from a"].SHA256 != "old" || record.FormerFiles != nil {
		t.Errorf("%+v, %+v", record.Spec.Files, record.Local)
	}
}
