// Package releases is the table of the Kubernetes minor releases that kcl knows, and of what goes with each.
package releases

import (
	_ "embed"
	"fmt"
	"strconv"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
	utilversion "k8s.io/apimachinery/pkg/util/version"
)

//go:embed releases.yaml
var tableText []byte

// maxMinor bounds what counts as a version, and so the length of an upgrade's path.
const maxMinor = 999

// Release is one minor release of Kubernetes. No version in it has a leading v.
type Release struct {
	// Patch is the newest patch release that kcl knows, such as 1.37.3.
	Patch     string    `yaml:"patch"`
	EndOfLife time.Time `yaml:"endOfLife"`
	// CoreDNS and Pause are the image tags that are compiled into kubeadm.
	CoreDNS string `yaml:"coreDNS"`
	Pause   string `yaml:"pause"`
	// CloudProvider is the release of cloud-provider-openstack, and CSISidecars the versions of its sidecars by image name.
	CloudProvider string            `yaml:"cloudProvider"`
	CSISidecars   map[string]string `yaml:"csiSidecars"`
	// CinderCSI, if set, replaces CloudProvider for the CSI driver.
	CinderCSI     string `yaml:"cinderCSI"`
	Crictl        string `yaml:"crictl"`
	MetricsServer string `yaml:"metricsServer"`
	KubeRouter    string `yaml:"kubeRouter"`

	ClusterAutoscaler string `yaml:"clusterAutoscaler"`
	// MinContainerd is the oldest containerd that kcl accepts.
	MinContainerd string `yaml:"minContainerd"`
	// NeedsCgroupV2 says that the kubelet refuses to start on cgroup v1, unless its failCgroupV1 is false.
	NeedsCgroupV2 bool `yaml:"needsCgroupV2"`
	// FlexVolumes says that kubeadm mounts the FlexVolume directory in the controller manager.
	FlexVolumes bool `yaml:"flexVolumes"`
}

// table is parsed once, and never changed.
var table = sync.OnceValue(func() (rows []Release) {
	if err := yaml.Unmarshal(tableText, &rows); err != nil {
		panic(fmt.Sprintf("parse the embedded releases.yaml: %v", err))
	}
	return rows
})

// All returns the known releases, oldest first. Callers must not change them.
func All() []Release { return table() }

// Oldest returns the oldest release that kcl accepts.
func Oldest() Release { return All()[0] }

// Default returns the release that new clusters get, which is the newest known one.
func Default() Release { return All()[len(All())-1] }

// Lookup returns the release of a version such as 1.36 or 1.36.2, if the table has it.
func Lookup(version string) (release Release, known bool) {
	index := MinorOf(version) - Oldest().Minor()
	if index < 0 || index >= len(All()) {
		return Release{}, false
	}
	return All()[index], true
}

// For returns the release whose components go with a version. A version that
// the table does not have gets those of the newest known release.
func For(version string) Release {
	if release, known := Lookup(version); known {
		return release
	}
	return Default()
}

// ParseVersion reads the version of any component. It also accepts a single number, as an image's tag may be.
// Text that is not a version counts as 0.0.
func ParseVersion(text string) *utilversion.Version {
	if parsed, err := utilversion.ParseGeneric(text + ".0"); err == nil {
		return parsed
	}
	return utilversion.MajorMinor(0, 0)
}

// MinorOf returns 36 for 1.36 or 1.36.2, and 0 for text that is not a version of Kubernetes.
func MinorOf(version string) int {
	if parsed := ParseVersion(version); parsed.Major() == 1 && parsed.Minor() <= maxMinor {
		return int(parsed.Minor())
	}
	return 0
}

// Name returns the name of a minor release, such as 1.36 for 36.
func Name(minor int) string { return "1." + strconv.Itoa(minor) }

// Minor returns the release's minor number, such as 36.
func (r Release) Minor() int { return MinorOf(r.Patch) }

// Name returns the release's name, such as 1.36.
func (r Release) Name() string { return Name(r.Minor()) }

// Ended reports whether the release's end-of-life date has passed.
func (r Release) Ended(now time.Time) bool { return !now.Before(r.EndOfLife.AddDate(0, 0, 1)) }

// NewestPatch returns the newest known patch release of a minor release. For one that the table does not have, it returns patch 0.
func NewestPatch(minor int) string {
	if release, known := Lookup(Name(minor)); known {
		return release.Patch
	}
	return Name(minor) + ".0"
}
