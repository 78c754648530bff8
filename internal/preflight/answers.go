package preflight

import (
	"bytes"
	"cmp"
	"fmt"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

// Answers is the part of a cluster file that the wizard asks for. Empty fields are not written.
type Answers struct {
	Name         string `yaml:"name,omitempty"`
	Cloud        string `yaml:"cloud,omitempty"`
	Engine       string `yaml:"engine,omitempty"`
	Version      string `yaml:"version,omitempty"`
	Image        string `yaml:"image,omitempty"`
	OS           string `yaml:"os,omitempty"`
	Flavor       string `yaml:"flavor,omitempty"`
	ControlPlane struct {
		Count int      `yaml:"count,omitempty"`
		Zones []string `yaml:"zones,omitempty,flow"`
	} `yaml:"controlPlane,omitempty"`
	Workers []Pool `yaml:"workers,omitempty"`
	Network struct {
		External string `yaml:"external,omitempty"`
		Existing string `yaml:"existing,omitempty"`
	} `yaml:"network,omitempty"`
	Access struct {
		AllowedCIDRs []string `yaml:"allowedCIDRs,omitempty,flow"`
		// SSHKeys is a pointer because an empty list is written, to override the user's default key.
		SSHKeys *[]string `yaml:"sshKeys,omitempty"`
	} `yaml:"access,omitempty"`
	Addons AddonAnswers `yaml:"addons,omitempty"`
}

// AddonAnswers holds the add-ons that the user has turned on or off. The others keep their defaults.
type AddonAnswers struct {
	CloudController *bool  `yaml:"cloudController,omitempty"`
	CinderCSI       *bool  `yaml:"cinderCSI,omitempty"`
	MetricsServer   *bool  `yaml:"metricsServer,omitempty"`
	NetworkPolicy   *bool  `yaml:"networkPolicy,omitempty"`
	Ingress         string `yaml:"ingress,omitempty"`
}

// Over returns the defaults with the answers applied to them.
func (a AddonAnswers) Over(defaults spec.Addons) spec.Addons {
	defaults.CloudController = cmp.Or(a.CloudController, defaults.CloudController)
	defaults.CinderCSI = cmp.Or(a.CinderCSI, defaults.CinderCSI)
	defaults.MetricsServer = *cmp.Or(a.MetricsServer, &defaults.MetricsServer)
	defaults.NetworkPolicy = *cmp.Or(a.NetworkPolicy, &defaults.NetworkPolicy)
	defaults.Ingress = cmp.Or(a.Ingress, defaults.Ingress)
	return defaults
}

// Pool is a group of workers in Answers.
type Pool struct {
	Name   string `yaml:"name"`
	Count  int    `yaml:"count"`
	Flavor string `yaml:"flavor,omitempty"`
	// Rest holds the pool's other keys, from the site's defaults.
	Rest map[string]any `yaml:",inline"`
}

// File returns the text of the cluster file.
func (a Answers) File() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string `yaml:"kind"`
		Answers    `yaml:",inline"`
	}{spec.APIVersion, spec.Kind, a})
	if err != nil {
		return nil, fmt.Errorf("write the cluster file: %w", err)
	}
	return text.Bytes(), nil
}

// Document parses the cluster file, which has no name yet.
func (a Answers) Document() (clusterfile.Document, error) {
	text, err := a.File()
	if err != nil {
		return clusterfile.Document{}, err
	}
	return clusterfile.Parse("the cluster file", bytes.NewReader(text))
}

// ResolveAnswers resolves the answers with stand-ins for the required fields that are still empty, so that only real mistakes show.
func ResolveAnswers(env session.Env, a Answers, entry *cloud.Entry) (*clusterfile.Resolved, error) {
	a.Name, a.Image, a.Flavor = cmp.Or(a.Name, "name"), cmp.Or(a.Image, "image"), cmp.Or(a.Flavor, "flavor")
	doc, err := a.Document()
	if err != nil {
		return nil, err
	}
	resolved, _, err := ResolveNew(env, doc, entry)
	return resolved, err
}
