package cloud

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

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
func (c *Config) Regions(ctx context.Context, e *Entry, log *slog.Logger) (names []string, err error) {
	listed := cmp.Or(
		yamlfile.Get(c.secure.Root, "clouds", e.Name, "regions"),
		yamlfile.Get(c.clouds.Root, "clouds", e.Name, "regions"),
		yamlfile.Get(c.public.Root, "public-clouds", e.profile, "regions"),
	)
	if listed != nil && len(listed.Content) > 0 {
		for _, region := range listed.Content {
			names = append(names, cmp.Or(yamlfile.Text(region), yamlfile.Text(yamlfile.Get(region, "name"))))
		}
		return names, nil
	}
	login, err := e.Login(ctx, log)
	if err != nil {
		return nil, err
	}
	return login.computeRegions(), nil
}

func (l *Login) computeRegions() (regions []string) {
	for _, service := range l.Catalog {
		for _, endpoint := range service.Endpoints {
			if service.Type == "compute" && !slices.Contains(regions, endpoint.RegionID) {
				regions = append(regions, endpoint.RegionID)
			}
		}
	}
	return regions
}
