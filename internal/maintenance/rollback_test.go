package maintenance

import (
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestAnAPIServerThatHasRunKeepsItsNewSettingsInARollback(t *testing.T) {
	good, failed := fixture.Desired("1.34.3", "i", 1).File, fixture.Desired("1.34.3", "i", 1).File
	failed.API.ExtraArgs = map[string]string{"encryption-provider-config": "/etc/keys.yaml"}
	failed.Kubeadm, failed.Kubelet = spec.Settings{"scheduler": "new"}, spec.Settings{"maxPods": 7}
	for kind, want := range map[string]string{
		kindAPIServerBack: "", kindComponents: "api", "ready": "api scheduler", "post-bootstrap": "api scheduler kubelet", "ssh": "api scheduler kubelet",
	} {
		software, differs := lastGood(failed.Software(), good.Software(), kind)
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

func TestRevertingFilesKeepsThoseThatTheAPIServerHasRunWith(t *testing.T) {
	record := state.Cluster{Spec: &spec.Cluster{}, Local: map[string]state.LocalFile{"/local from a": {SHA256: "old"}}}
	record.Spec.Files = []spec.File{{Path: "/keys", Content: "old"}, {Path: "/scheduler", Content: "old"}, {Path: "/local", From: "a"}}
	former := record.ControlPlaneFiles()
	record.Spec, record.PreviousFiles, record.Local = &spec.Cluster{}, &former, map[string]state.LocalFile{"/local from a": {SHA256: "new"}}
	record.Spec.Files = []spec.File{{Path: "/keys", Content: "new"}, {Path: "/scheduler", Content: "new"}, {Path: "/local", From: "a"}, {Path: "/added"}}

	useFormerFiles(&record, []string{"/keys"})
	want := []spec.File{{Path: "/scheduler", Content: "old"}, {Path: "/local", From: "a"}, {Path: "/keys", Content: "new"}}
	if !slices.Equal(record.Spec.Files, want) || record.Local["/local from a"].SHA256 != "old" || record.PreviousFiles != nil {
		t.Errorf("%+v, %+v", record.Spec.Files, record.Local)
	}
}
