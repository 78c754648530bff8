package api_test

import (
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/sandbox/api"
)

func TestSiteDefaultsGoToMembersOnly(t *testing.T) {
	c := newCloud(t, api.Options{})
	var file struct {
		Clouds map[string]struct{ Kcl object }
	}
	check(t, yaml.Unmarshal(must(c.CloudsYAML(c.url, object{"image": "debian-12"})), &file))
	got := map[string]any{}
	for name, entry := range file.Clouds {
		got[name] = entry.Kcl["image"]
	}
	equal(t, "the default image by entry", got, object{
		"sandbox": "debian-12", "sandbox-colleague": "debian-12", "sandbox-other": "debian-12",
		"sandbox-trustee": nil, "sandbox-trustee-admin": nil, "sandbox-admin": nil,
	})
}

func TestResourcesOfAFreshProject(t *testing.T) {
	var kinds []string
	for _, resource := range newCloud(t, api.Options{}).Resources() {
		if resource.Project == "demo" {
			kinds = append(kinds, resource.Kind)
		}
	}
	rule := "security_group_rule"
	equal(t, "kinds", kinds, []string{"security_group", rule, rule, rule, rule})
}

func TestImages(t *testing.T) {
	s := newCloud(t, api.Options{PageSize: 1}).as(api.MemberCloud)
	found := all(s, images.List(s.image, nil), images.ExtractImages)
	equal(t, "images", len(found), 1)
	image := must(images.Get(s.ctx, s.image, found[0].ID).Extract())
	equal(t, "properties", image.Properties, object{"os_distro": "debian", "os_version": "12", "architecture": "x86_64"})
	equal(t, "images of another name", len(all(s, images.List(s.image, images.ListOpts{Name: "debian"}), images.ExtractImages)), 0)
	refused(t, images.Get(s.ctx, s.image, "debian-12").Err, 404, "No image found")
	refused(t, images.Delete(s.ctx, s.image, image.ID).Err, 403, "read-only")
}
