package image

import (
	"testing"
)

func TestAnImagesFileNameTellsItsPlatform(t *testing.T) {
	for file, want := range map[string]struct {
		name     string
		platform Platform
	}{
		"debian-12-genericcloud-amd64.qcow2":         {"debian-12-genericcloud-amd64", Platform{"debian", "12", "x86_64"}},
		"debian-sid-generic-ppc64el-20260101.raw":    {"debian-sid-generic-ppc64el-20260101", Platform{"debian", "", "ppc64le"}},
		"debian-20260101.IMG.GZ":                     {"debian-20260101", Platform{OS: "debian"}},
		"ubuntu-24.04-server-cloudimg-arm64.img":     {"ubuntu-24.04-server-cloudimg-arm64", Platform{"ubuntu", "24.04", "aarch64"}},
		"Rocky-9-GenericCloud.latest.x86_64.qcow2":   {"Rocky-9-GenericCloud.latest.x86_64", Platform{"rocky", "9", "x86_64"}},
		"fedora-coreos-42.20260101.aarch64.qcow2.xz": {"fedora-coreos-42.20260101.aarch64", Platform{"fedora-coreos", "42", "aarch64"}},
		"flatcar_production_openstack_image.img.bz2": {"flatcar_production_openstack_image", Platform{OS: "flatcar"}},
		"flatcar-4230.2.1-arm64.img.gz":              {"flatcar-4230.2.1-arm64", Platform{"flatcar", "4230.2.1", "aarch64"}},
		"noble-server-cloudimg-amd64.img":            {"noble-server-cloudimg-amd64", Platform{"ubuntu", "", "x86_64"}},
		"disk-12.1":                                  {"disk-12.1", Platform{}},
	} {
		if name, platform := nameOf(file), (Platform{}).orFromName(file); name != want.name || platform != want.platform {
			t.Errorf("%s: got %s, %+v", file, name, platform)
		}
	}
}
