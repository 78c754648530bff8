package kubeconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	jsonyaml "sigs.k8s.io/yaml"
)

// section is one of a kubeconfig's three lists.
type section string

const (
	clusters section = "clusters"
	users    section = "users"
	contexts section = "contexts"
)

func sections() []section { return []section{clusters, users, contexts} }

// entries returns the section's entries by name.
func (s section) entries(config *clientapi.Config) map[string]any {
	switch s {
	case clusters:
		return untyped(config.Clusters)
	case users:
		return untyped(config.AuthInfos)
	default:
		return untyped(config.Contexts)
	}
}

func untyped[V any](typed map[string]V) map[string]any {
	entries := make(map[string]any, len(typed))
	for name, value := range typed {
		entries[name] = value
	}
	return entries
}

func (s section) names(config *clientapi.Config) []string {
	return slices.Sorted(maps.Keys(s.entries(config)))
}

func (s section) has(config *clientapi.Config, name string) bool {
	return s == clusters && config.Clusters[name] != nil || s == users && config.AuthInfos[name] != nil || s == contexts && config.Contexts[name] != nil
}

// document is the text of a kubeconfig. Edits go to its YAML tree, which keeps comments, order and unknown keys.
type document struct {
	// config is the content before any edit, as kubectl reads it.
	config *clientapi.Config
	// trees holds a tree for each YAML document. kubectl reads only the first.
	trees []*yaml.Node
	// preamble is the text of a file that has only comments.
	preamble []byte
	isJSON   bool
	// touched lists the entries that were edited, and edited is set by any edit.
	touched map[section][]string
	edited  bool
}

func parse(text []byte) (d *document, err error) {
	d = &document{isJSON: json.Valid(text), touched: map[section][]string{}}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		tree := &yaml.Node{}
		if err := decoder.Decode(tree); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		d.trees = append(d.trees, tree)
	}
	if len(d.trees) == 0 {
		if d.preamble = bytes.TrimSpace(text); len(d.preamble) > 0 {
			d.preamble = append(slices.Clip(d.preamble), '\n')
		}
		d.config, d.trees = clientapi.NewConfig(), []*yaml.Node{{Kind: yaml.DocumentNode, Content: []*yaml.Node{{}}}}
	} else if d.config, err = clientcmd.Load(text); err != nil {
		return nil, err
	}
	if root := become(d.root().Node, yaml.MappingNode); len(root.Content) == 0 {
		d.root().set("apiVersion", "v1")
		d.root().set("kind", "Config")
	}
	return d, nil
}

func (d *document) root() entry { return entry{d.trees[0].Content[0]} }

func (d *document) touch(kind section, name string) {
	d.touched[kind], d.edited = append(d.touched[kind], name), true
}

func (d *document) setCurrentContext(name string) {
	if name != d.config.CurrentContext {
		d.root().set("current-context", name)
		d.edited = true
	}
}

// entry returns the settings of an entry, which it adds if it is missing, and tags with the cluster's ID.
func (d *document) entry(kind section, name, clusterID string) entry {
	d.touch(kind, name)
	settings := d.root().item(string(kind), name).mapping(strings.TrimSuffix(string(kind), "s"))
	settings.item("extensions", extensionName).mapping("extension").set("clusterID", clusterID)
	return settings
}

func (d *document) remove(kind section, name string) {
	d.touch(kind, name)
	list := d.root().field(string(kind))
	list.Content = slices.DeleteFunc(list.Content, func(item *yaml.Node) bool { return entry{item}.get("name") == name })
}

// text encodes the tree, and checks that kubectl reads every entry that was not edited as it did before.
func (d *document) text() ([]byte, error) {
	out := bytes.NewBuffer(slices.Clone(d.preamble))
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	for _, tree := range d.trees {
		if err := encoder.Encode(tree); err != nil {
			return nil, err
		}
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	if after, err := clientcmd.Load(out.Bytes()); err != nil || !d.sameButForEdits(after) {
		return nil, errors.New("its other entries would change too, as happens when they share YAML anchors with kcl's")
	}
	if !d.isJSON {
		return out.Bytes(), nil
	}
	compact, err := jsonyaml.YAMLToJSON(out.Bytes())
	if err != nil {
		return nil, err
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, append(compact, '\n'), "", "  ")
	return indented.Bytes(), err
}

func (d *document) sameButForEdits(after *clientapi.Config) bool {
	return !slices.ContainsFunc(sections(), func(kind section) bool {
		old, now := kind.entries(d.config), kind.entries(after)
		for _, name := range d.touched[kind] {
			delete(old, name)
			delete(now, name)
		}
		return !reflect.DeepEqual(old, now)
	})
}

// entry is a YAML mapping.
type entry struct{ *yaml.Node }

func (e entry) index(key string) int {
	for i := 0; i+1 < len(e.Content); i += 2 {
		if e.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func (e entry) get(key string) string {
	if i := e.index(key); i >= 0 {
		return e.Content[i+1].Value
	}
	return ""
}

// field returns a key's value, and adds the key if it is missing.
func (e entry) field(key string) *yaml.Node {
	if e.index(key) < 0 {
		e.Content = append(e.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, &yaml.Node{})
	}
	return e.Content[e.index(key)+1]
}

func (e entry) set(key, value string) {
	node := become(e.field(key), yaml.ScalarNode)
	if node.Tag, node.Value = "!!str", value; key == "clusterID" {
		// kubectl reads YAML 1.1, in which more IDs look like numbers.
		node.Style = yaml.DoubleQuotedStyle
	}
}

func (e entry) unset(keys ...string) {
	for _, key := range keys {
		if i := e.index(key); i >= 0 {
			e.Content = slices.Delete(e.Content, i, i+2)
		}
	}
}

func (e entry) mapping(key string) entry { return entry{become(e.field(key), yaml.MappingNode)} }

// item returns the item with that name of the list under a key, and adds it if it is missing.
func (e entry) item(key, name string) entry {
	list := become(e.field(key), yaml.SequenceNode)
	for _, item := range list.Content {
		if (entry{item}).get("name") == name {
			return entry{item}
		}
	}
	added := entry{&yaml.Node{Kind: yaml.MappingNode}}
	added.set("name", name)
	list.Content = append(list.Content, added.Node)
	return added
}

// become turns a node that is empty, or of another kind, into an empty one of that kind. Its comments stay.
func become(node *yaml.Node, kind yaml.Kind) *yaml.Node {
	if node.Kind != kind || kind != yaml.ScalarNode && len(node.Content) == 0 {
		*node = yaml.Node{Kind: kind, HeadComment: node.HeadComment, LineComment: node.LineComment, FootComment: node.FootComment}
	}
	return node
}
