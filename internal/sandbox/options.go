package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/content"
)

// Containerd says whose build of containerd the mirror serves. It can be a flag's value.
type Containerd string

// The builds of containerd.
const (
	// DebianContainerd is older, and needs no compiling.
	DebianContainerd Containerd = "debian"
	// UpstreamContainerd is the release that real clouds get.
	UpstreamContainerd Containerd = "upstream"
)

func (c *Containerd) String() string { return string(*c) }

// Type names the value in help.
func (*Containerd) Type() string { return "debian|upstream" }

// Set accepts the name of a build.
func (c *Containerd) Set(name string) error {
	chosen := Containerd(strings.ToLower(name))
	if chosen != DebianContainerd && chosen != UpstreamContainerd {
		return fmt.Errorf("use %s or %s", DebianContainerd, UpstreamContainerd)
	}
	*c = chosen
	return nil
}

// Kubernetes lists the releases that the mirror serves beside its default one. It can be the value of a repeated flag.
type Kubernetes []string

func (k *Kubernetes) String() string { return strings.Join(*k, ",") }

// Type names the value in help.
func (*Kubernetes) Type() string { return "version" }

// Set adds a release such as 1.36.2, or the newest known patch of a minor release such as 1.36.
func (k *Kubernetes) Set(text string) error {
	version := strings.TrimPrefix(text, "v")
	release, known := releases.Lookup(version)
	switch {
	case !regexp.MustCompile(`^1\.[1-9]\d*(\.(0|[1-9]\d*))?$`).MatchString(version):
		return fmt.Errorf("use a version such as %s or %s", releases.Default().Name(), releases.Default().Patch)
	case releases.MinorOf(version) < releases.Oldest().Minor():
		return fmt.Errorf("use %s or newer, since kcl creates no older cluster", releases.Oldest().Name())
	case known && version == release.Name():
		version = release.Patch
	case strings.Count(version, ".") == 1:
		return fmt.Errorf("kcl knows no patch release of %[1]s; name one, such as %[1]s.0", version)
	}
	*k = append(*k, version)
	return nil
}

// Options says what kind of sandbox to start.
type Options struct {
	// NoNodes gives the APIs alone, which need neither Linux nor root.
	NoNodes bool `json:"noNodes"`
	// Full serves kcl's default Kubernetes, upstream's containerd, crictl and the add-ons' images.
	Full       bool       `json:"full,omitempty"`
	Containerd Containerd `json:"containerd,omitempty"`
	Kubernetes Kubernetes `json:"kubernetesVersions,omitempty"`
	// NextImage adds a second Debian image to Glance.
	NextImage bool `json:"nextImage,omitempty"`
	// BakedImage adds a Debian image that already has a node's binaries.
	BakedImage bool `json:"bakedImage,omitempty"`
	// Load lists image archives to add to the registry.
	Load []string `json:"load,omitempty"`
	// Profiles names the ways in which the cloud differs from the default.
	Profiles []string `json:"profiles,omitempty"`
	// Port is the APIs' on loopback. 0 takes a free one.
	Port uint16 `json:"port,omitempty"`
	// CIDR is the external network's, or zero for the default.
	CIDR netip.Prefix `json:"cidr,omitzero"`
}

// resolve validates the options and normalizes them, so that they mean the same in any working directory.
func (o Options) resolve() (Options, error) {
	var profiles []string
	for _, name := range o.Profiles {
		profiles = append(profiles, strings.ToLower(strings.TrimSpace(name)))
	}
	slices.Sort(profiles)
	profiles = slices.Compact(profiles)
	if _, err := api.Profile(profiles...); err != nil {
		return Options{}, err
	}
	if cidr := o.CIDR; cidr.IsValid() && (cidr.Bits() != 24 || cidr != cidr.Masked() || !cidr.Addr().Is4() || !cidr.Addr().IsGlobalUnicast()) {
		return Options{}, fmt.Errorf("%s is not an IPv4 network of 256 addresses; give --cidr one like 198.51.100.0/24", cidr)
	}
	if o.NoNodes {
		if len(o.Load) > 0 {
			return Options{}, errors.New("--load fills the nodes' registry, and --no-nodes has none; leave out one of them")
		}
		return Options{NoNodes: true, NextImage: o.NextImage, BakedImage: o.BakedImage, Profiles: profiles, Port: o.Port, CIDR: o.CIDR}, nil
	}
	resolved := Options{
		Full: o.Full, Containerd: cmp.Or(o.Containerd, o.defaultContainerd()), NextImage: o.NextImage, BakedImage: o.BakedImage,
		Profiles: profiles, Port: o.Port, CIDR: o.CIDR,
	}
	alwaysServed := content.Options{Full: o.Full}.DefaultKubernetes()
	resolved.Kubernetes = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(o.Kubernetes))), func(v string) bool { return v == alwaysServed })
	for _, name := range o.Load {
		path, err := filepath.Abs(name)
		if err == nil {
			_, err = os.Stat(path)
		}
		if err != nil {
			return Options{}, fmt.Errorf("cannot load %s: %w; give --load the path of an image archive", name, err)
		}
		resolved.Load = append(resolved.Load, path)
	}
	return resolved, nil
}

func (o Options) defaultContainerd() Containerd {
	if o.Full {
		return UpstreamContainerd
	}
	return DebianContainerd
}

// metBy reports whether a sandbox that runs with the other options satisfies these.
func (o Options) metBy(running Options) bool {
	lacksRelease := slices.ContainsFunc(o.Kubernetes, func(v string) bool { return !slices.Contains(running.Kubernetes, v) })
	return o.NoNodes == running.NoNodes && o.Full == running.Full && o.Containerd == running.Containerd &&
		!lacksRelease && (!o.NextImage || running.NextImage) && (!o.BakedImage || running.BakedImage) &&
		slices.Equal(o.Load, running.Load) && slices.Equal(o.Profiles, running.Profiles) && (o.Port == 0 || o.Port == running.Port) &&
		(!o.CIDR.IsValid() || o.CIDR == compute.ExternalAt(running.CIDR).CIDR())
}

// flags returns the options as they are typed.
func (o Options) flags() string {
	flags := "--containerd " + string(o.Containerd)
	if o.NoNodes {
		flags = "--no-nodes"
	}
	if o.Full {
		flags = "--full " + flags
	}
	for _, version := range o.Kubernetes {
		flags += " --kubernetes " + version
	}
	if o.NextImage {
		flags += " --next-image"
	}
	if o.BakedImage {
		flags += " --baked-image"
	}
	for _, path := range o.Load {
		flags += " --load " + shellQuote(path)
	}
	if len(o.Profiles) > 0 {
		flags += " --profile " + strings.Join(o.Profiles, ",")
	}
	if o.Port != 0 {
		flags += fmt.Sprintf(" --port %d", o.Port)
	}
	if o.CIDR.IsValid() {
		flags += " --cidr " + o.CIDR.String()
	}
	return flags
}

// OptionsError is a mistake in the options.
type OptionsError struct{ error }
