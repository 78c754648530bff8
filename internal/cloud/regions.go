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

// Region is the entry's own region, or is empty.
func (e *Entry) Region() string { return e.cloud.RegionName }

// Regions lists the regions that the files give the entry. If they give none, it logs
// in and lists the regions that have a compute service.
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
	for _, endpoint := range l.endpoints(cmp.Or(l.Entry.settings["compute_service_type"], "compute"), "") {
		if !slices.Contains(regions, endpoint.Region) {
			regions = append(regions, endpoint.Region)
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

// regionLayer returns the name and the values of the wanted region, or else of the first one that the files list.
func (e *Entry) regionLayer(wanted string) (settings, error) {
	layer := settings{}
	if names := regionNames(e.regions); len(names) > 0 {
		i := indexFold(names, cmp.Or(wanted, names[0]))
		if i < 0 {
			return layer, badInput("cloud %s has no region %q", e.Name, wanted).WithFix("Choose from: %s.", strings.Join(names, ", "))
		}
		layer, wanted = readSettings(yamlfile.Get(e.regions.Content[i], "values")), names[i]
	}
	layer.set("region_name", wanted)
	return layer, nil
}

// indexFold finds a name exactly or, if only one name matches, in another letter case.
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

// region refuses to choose among several regions. gophercloud would take the first.
func (l *Login) region() (string, error) {
	regions := l.computeRegions()
	wanted := l.Entry.Region()
	fix := "Pass --os-region-name, or set region_name in clouds.yaml, to one of: " + strings.Join(regions, ", ") + "."
	switch {
	case len(regions) == 0 && l.Entry.settings.endpointOverride([]string{"compute"}) != "":
		return wanted, nil
	case len(regions) == 0:
		return "", badInput("cloud %s offers this project no compute service", l.Entry.Name).WithFix("Check the project, or ask the cloud's operator.")
	case indexFold(regions, wanted) >= 0:
		return regions[indexFold(regions, wanted)], nil
	case wanted != "":
		return "", badInput("cloud %s has no region %q", l.Entry.Name, wanted).WithFix("%s", fix)
	case len(regions) > 1:
		return "", badInput("cloud %s has several regions, and none is chosen", l.Entry.Name).WithFix("%s", fix)
	}
	return regions[0], nil
}
