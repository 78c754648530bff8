// Package cloud turns a clouds.yaml into logged-in clients, and explains the
// errors that they return.
package cloud

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/yamlfile"
)

// Config is the user's clouds.yaml, secure.yaml and clouds-public.yaml.
type Config struct {
	getenv                 func(string) string
	clouds, secure, public clusterfile.Document
}

// LoadConfig reads the files from the places where the openstack CLI looks.
func LoadConfig(getenv func(string) string) (c *Config, err error) {
	c = &Config{getenv: getenv}
	if c.clouds, err = c.find("clouds", "OS_CLIENT_CONFIG_FILE"); err != nil {
		return nil, err
	}
	if c.secure, err = c.find("secure", "OS_CLIENT_SECURE_FILE"); err != nil {
		return nil, err
	}
	c.public, err = c.find("clouds-public", "OS_CLIENT_VENDOR_FILE")
	return c, err
}

func (c *Config) find(base, variable string) (clusterfile.Document, error) {
	if path := strings.TrimSpace(c.getenv(variable)); path != "" {
		doc, err := readDocument(path)
		if errors.Is(err, fs.ErrNotExist) {
			// Falling back to another file could mean acting on another cloud.
			return doc, badInput("%s names %s, which does not exist", variable, path).WithFix("Correct or unset %s.", variable)
		}
		return doc, err
	}
	for _, dir := range c.searchPath() {
		for _, extension := range []string{".yaml", ".yml", ".json"} {
			if doc, err := readDocument(filepath.Join(dir, base+extension)); !errors.Is(err, fs.ErrNotExist) {
				return doc, err
			}
		}
	}
	return clusterfile.Document{}, nil
}

func (c *Config) searchPath() []string {
	dirs := []string{"."}
	for _, place := range [][2]string{
		{"XDG_CONFIG_HOME", "openstack"},
		{"HOME", "Library/Application Support/openstack"},
		{"LOCALAPPDATA", "OpenStack/openstack"},
		{"HOME", ".config/openstack"},
		{"USERPROFILE", ".config/openstack"},
		{"PROGRAMDATA", "OpenStack/openstack"},
	} {
		if root := c.getenv(place[0]); root != "" {
			dirs = append(dirs, filepath.Join(root, place[1]))
		}
	}
	for _, root := range filepath.SplitList(cmp.Or(c.getenv("XDG_CONFIG_DIRS"), "/etc/xdg")) {
		dirs = append(dirs, filepath.Join(root, "openstack"))
	}
	return append(dirs, "/Library/Application Support/openstack", "/etc/openstack")
}

func readDocument(path string) (clusterfile.Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return clusterfile.Document{}, badInput("%w", err).WithFix("Make the file readable, or point OS_CLIENT_CONFIG_FILE at another.")
	}
	defer file.Close()
	return clusterfile.Parse(path, file)
}

func badInput(format string, args ...any) *failure.Error {
	return failure.New(failure.BadInput, format, args...)
}

// envEntry is the name of the entry that OS_* variables form.
func (c *Config) envEntry() string {
	return cmp.Or(strings.TrimSpace(c.getenv("OS_CLOUD_NAME")), "envvars")
}

// Names lists the entries.
func (c *Config) Names() []string {
	names := map[string]bool{}
	for _, doc := range []clusterfile.Document{c.clouds, c.secure} {
		for key := range yamlfile.Pairs(yamlfile.Get(doc.Root, "clouds")) {
			names[key.Value] = true
		}
	}
	if c.getenv("OS_AUTH_URL") != "" {
		names[c.envEntry()] = true
	}
	return slices.Sorted(maps.Keys(names))
}

func (c *Config) choose(name string) (string, error) {
	names := c.Names()
	if !slices.Contains(names, name) {
		name = strings.TrimSpace(name)
	}
	switch {
	case len(names) == 0 && c.clouds.Root != nil:
		return "", badInput("%s has no entries", c.clouds.File).WithFix("Put them below a top-level `clouds:` key.")
	case len(names) == 0:
		return "", badInput("found no clouds.yaml in the current directory, ~/.config/openstack or /etc/openstack").
			WithFix("Download one from your cloud's dashboard (API Access), or try kcl with no account: `kcl sandbox up`.")
	case slices.Contains(names, name):
		return name, nil
	case name != "":
		return "", badInput("clouds.yaml has no entry %q", name).WithFix("%s", spec.Suggest(name, names))
	case slices.Contains(names, c.envEntry()):
		return c.envEntry(), nil
	case len(names) > 1:
		return "", badInput("%s has several entries, and none is chosen", c.clouds.File).
			WithFix("Pass --os-cloud or set OS_CLOUD to one of: %s.", strings.Join(names, ", "))
	}
	return names[0], nil
}

// Entry returns the named entry, or the only one if name is empty. An empty
// region means the entry's own.
func (c *Config) Entry(name, region string) (*Entry, error) {
	name, err := c.choose(name)
	if err != nil {
		return nil, err
	}
	e := &Entry{Name: name, getenv: c.getenv}
	clouds, secure := section(c.clouds, "clouds", name), section(c.secure, "clouds", name)
	// cloud is the old name of profile.
	e.profile = cmp.Or(secure.Peek("profile"), clouds.Peek("profile"), secure.Peek("cloud"), clouds.Peek("cloud"))
	profile := section(c.public, "public-clouds", e.profile)
	e.profileKnown = profile.Root != nil
	e.layers = layers{profile: readSettings(profile.Root), clouds: readSettings(clouds.Root), secure: readSettings(secure.Root)}
	if name == c.envEntry() && clouds.Root == nil {
		e.layers.clouds = environmentSettings(c.getenv)
	}
	if err := e.useVendorProfile(); err != nil {
		return nil, err
	}
	for _, layer := range []clusterfile.Document{profile, clouds, secure} {
		e.NATSource = cmp.Or(natSource(layer.Root), e.NATSource)
		e.regions = cmp.Or(yamlfile.Get(layer.Root, "regions"), e.regions)
		if site := section(layer, "kcl"); !yamlfile.IsNull(site.Root) {
			e.SiteDefaults = append(e.SiteDefaults, site)
		}
	}
	e.layers.region, err = e.regionLayer(cmp.Or(strings.TrimSpace(region), e.layers.flatten()["region_name"]))
	return e, cmp.Or(err, e.merge())
}

// natSource returns the network that an entry's list of networks marks as the source of floating IPs.
func natSource(entry *yaml.Node) string {
	var settings struct {
		Networks []struct {
			Name      string
			NATSource bool `yaml:"nat_source"`
		}
	}
	if entry == nil || entry.Decode(&settings) != nil {
		return "" // The list only suggests a default.
	}
	for _, network := range settings.Networks {
		if network.NATSource {
			return network.Name
		}
	}
	return ""
}

func section(doc clusterfile.Document, keys ...string) clusterfile.Document {
	return clusterfile.Document{File: doc.File, Root: yamlfile.Get(doc.Root, keys...)}
}

// Preferred names the entry that is meant when none is chosen, or is empty.
func (c *Config) Preferred() string {
	name, _ := c.choose(c.getenv("OS_CLOUD")) // If no entry is preferred, the user picks one.
	return name
}
