// Package cloudtest supports `kcl cloud test`: it describes a small cluster for a cloud, and keeps a report of the
// operations on that cluster which is fit to be shared.
package cloudtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/yamlfile"
)

// The test cluster starts with two workers in this pool, which is the most that it ever has.
const (
	Pool    = "default"
	workers = "[{name: " + Pool + ", count: 2}]"
)

// Options overrides the base file. Without either, the site's defaults apply, or else what the wizard would suggest.
type Options struct{ Image, Flavor string }

// Test is one run of the test.
type Test struct {
	// Name is the cluster's, and is random.
	Name string
	File clusterfile.Document
	// Env selects the test cluster, whatever the command's environment selects.
	Env    session.Env
	Report Report

	project *session.Project
}

// Prepare logs in, and describes the cluster. The base file may be empty. Prepare changes nothing.
func Prepare(ctx context.Context, env session.Env, base clusterfile.Document, opts Options) (t *Test, err error) {
	t = &Test{Name: "kcl-test-" + strings.ToLower(rand.Text()[:6])}
	t.File = clusterfile.Document{File: cmp.Or(base.File, "the test's cluster file"), Root: cmp.Or(base.Root, &yaml.Node{Kind: yaml.MappingNode})}
	if t.File.Root.Kind != yaml.MappingNode {
		return nil, failure.New(failure.BadInput, "%s is not a cluster file", base.File).WithFix("Write keys such as image and flavor in it.")
	}
	t.set("name", text(t.Name))
	t.set("workers", parsed(workers))
	t.set("deletionProtection", parsed("false"))
	// The file may be that of a cluster in use. The test must not act with its workloads, or write beside its data.
	t.remove("addons", "manifests")
	t.remove("backup", "objectStorage")
	t.remove("flannel", "etcdEndpoints", "etcdPrefix", "etcdCAFile", "etcdCertFile", "etcdKeyFile")
	env.Selectors = nil
	if t.Env, err = env.SelectingFile(t.File); err != nil {
		return nil, err
	}
	if t.project, err = t.Env.LogIn(ctx); err != nil {
		return nil, err
	}
	return t, t.chooseMachine(ctx, opts)
}

func (t *Test) chooseMachine(ctx context.Context, opts Options) error {
	site, err := preflight.ResolveAnswers(session.Env{Getenv: t.Env.Getenv, Home: t.Env.Home, Log: t.Env.Log}, preflight.Answers{}, t.project.Cloud.Entry)
	if err != nil {
		return err
	}
	image, flavor := cmp.Or(opts.Image, t.File.Peek("image"), site.Defaults.Image), cmp.Or(opts.Flavor, t.File.Peek("flavor"), site.Defaults.Flavor)
	offer, err := choose.ReadOffer(ctx, t.project.Inventory, image)
	if err != nil {
		return err
	}
	var chosen choose.Image
	if i := slices.IndexFunc(offer.Images, func(i choose.Image) bool {
		return image == i.ID || image == i.Name || image == "" && i.Unfit == "" && i.OS != ""
	}); i >= 0 {
		chosen, image = offer.Images[i], cmp.Or(image, offer.Images[i].Ref)
	}
	if i := slices.IndexFunc(offer.Flavors, func(f choose.Flavor) bool { return offer.Unfit(f, chosen, true) == "" }); i >= 0 {
		flavor = cmp.Or(flavor, offer.Flavors[i].Ref)
	}
	if image == "" || flavor == "" {
		return failure.Refuse("`kcl cloud check` lists them, and `kcl image import` uploads an image. Name them with --image and --flavor.",
			"kcl finds no image and flavor that suit a control-plane node")
	}
	t.set("image", text(image))
	t.set("flavor", text(flavor))
	return nil
}

// set replaces or adds a top-level key of the cluster file.
func (t *Test) set(key string, value *yaml.Node) {
	root := t.File.Root
	for i := 0; i+1 < len(root.Content); i += 2 {
		if yamlfile.Text(root.Content[i]) == key {
			root.Content[i+1] = value
			return
		}
	}
	root.Content = append(root.Content, text(key), value)
}

// remove deletes keys from a top-level section of the cluster file.
func (t *Test) remove(section string, keys ...string) {
	before, kept := yamlfile.Get(t.File.Root, section), &yaml.Node{Kind: yaml.MappingNode}
	if before == nil || before.Kind != yaml.MappingNode {
		return
	}
	for key, value := range yamlfile.Pairs(before) {
		if !slices.Contains(keys, key.Value) {
			kept.Content = append(kept.Content, key, value)
		}
	}
	t.set(section, kept)
}

func text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// parsed is for constant YAML.
func parsed(value string) *yaml.Node {
	node, _ := yamlfile.Read("", strings.NewReader("value: "+value))
	return yamlfile.Get(node, "value")
}
