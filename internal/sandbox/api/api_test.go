package api_test

import (
	"testing"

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
