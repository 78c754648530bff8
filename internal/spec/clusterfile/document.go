package clusterfile

import (
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/yamlfile"
)

// Document is a whole or partial cluster file, parsed but not yet checked.
type Document struct {
	File string
	Root *yaml.Node
}

// Parse reads a cluster file. The name is for messages.
func Parse(name string, r io.Reader) (Document, error) {
	root, err := yamlfile.Read(name, r)
	return Document{File: name, Root: root}, err
}

// Setting is a document that sets one field, such as "flannel.etcdPrefix".
// The source names where the value came from.
func Setting(source, field, value string) Document {
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	for _, key := range slices.Backward(strings.Split(field, ".")) {
		root = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: key}, root}}
	}
	return Document{File: source, Root: root}
}

// Peek returns the text of a field, for decisions that must be made before the defaults are known.
func (d Document) Peek(field string) string {
	return strings.TrimSpace(yamlfile.Text(yamlfile.Get(d.Root, strings.Split(field, ".")...)))
}

// EndpointsSetting is a document that sets flannel.etcdEndpoints from a variable's text.
func EndpointsSetting(source, text string) Document {
	doc := Setting(source, "flannel.etcdEndpoints", "")
	list := yamlfile.Get(doc.Root, "flannel", "etcdEndpoints")
	*list = yaml.Node{Kind: yaml.SequenceNode}
	for _, endpoint := range spec.SplitEndpoints(text) {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: endpoint})
	}
	return doc
}

// SetsFlannel reports whether the document gives a value to a key under flannel.
func (d Document) SetsFlannel(key string) bool {
	return !yamlfile.IsNull(yamlfile.Get(d.Root, "flannel", key))
}

// SSHKeySetting is a document that sets access.sshKeys to one key. The source names the file that the key came from.
func SSHKeySetting(source, key string) Document {
	doc := Setting(source, "access.sshKeys", key)
	list := yamlfile.Get(doc.Root, "access", "sshKeys")
	*list = yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{new(*list)}}
	return doc
}

// SetsSSHKeys reports whether the document has access.sshKeys, even as an empty list.
func (d Document) SetsSSHKeys() bool { return yamlfile.Get(d.Root, "access", "sshKeys") != nil }
