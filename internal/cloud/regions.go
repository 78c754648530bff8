package cloud

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/yamlfile"
)

// Preferred names the entry that is meant when none is chosen, or is empty.
func (c *Config) Preferred() string {
	name, _ := c.choose(c.getenv("OS_CLOUD")) // With none to prefer, the user picks.
	return name
}

// Summary says where the entry leads. It holds no secret.
func (e *Entry) Summary() (host, project string) {
	address, _ := e.authURL() // A login explains a bad one.
	return Host(address), e.first("project_name", "project_id")
}

// Region is the entry's own region, or is empty.
func (e *Entry) Region() string { return e.settings["region_name"] }

// Regions lists those that the files give the entry or, if they give none, logs
// in and lists those that have a compute service.
func (e *Entry) Regions(ctx context.Context, log *slog.Logger) (names []string, err error) {
	if names = regionNames(e.regions); len(names) > 0 {
		return names, nil
	}
	login, err := e.Login(ctx, log)
	if err != nil {
		return nil, err
	}
	return login.computeRegions(), nil
}

func (l *Login) computeRegions() (regions []string) {
	computeType := cmp.Or(l.Entry.settings["compute_service_type"], "compute")
	for _, service := range l.Catalog {
		for _, endpoint := range service.Endpoints {
			if region := cmp.Or(endpoint.RegionID, endpoint.Region); service.Type == computeType && !slices.Contains(regions, region) {
				regions = append(regions, region)
			}
		}
	}
	return regions
}

// regionNames reads a list whose items are names, or mappings with a name.
func regionNames(listed *yaml.Node) (names []string) {
	if listed == nil || listed.Kind != yaml.SequenceNode {
		return nil
	}
	for _, region := range listed.Content {
		names = append(names, strings.TrimSpace(cmp.Or(yamlfile.Text(region), yamlfile.Text(yamlfile.Get(region, "name")))))
	}
	return names
}

func (e *Entry) chooseRegion(wanted string) error {
	e.set("region_name", wanted)
	names := regionNames(e.regions)
	if len(names) == 0 {
		return nil
	}
	region := cmp.Or(e.settings["region_name"], names[0])
	i := indexFold(names, region)
	if i < 0 {
		return bad("cloud %s has no region %q", e.Name, region).WithFix("Choose from: %s.", strings.Join(names, ", "))
	}
	e.absorb(yamlfile.Get(e.regions.Content[i], "values"))
	e.set("region_name", names[i])
	return nil
}

// indexFold finds a name as it is spelt or, if just one fits, in another letter case.
func indexFold(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	fits := func(other string) bool { return strings.EqualFold(other, name) }
	if i := slices.IndexFunc(names, fits); !slices.ContainsFunc(names[i+1:], fits) {
		return i
	}
	return -1
}
