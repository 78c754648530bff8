package addons

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	// Kubernetes' tools read YAML 1.1, where 0644 is octal and yes is true.
	oldyaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/textfile"
)

const (
	maxManifest = 16 << 20
	// maxObject is the largest request that the API server accepts.
	maxObject = 3 << 20
)

// Parse reads one manifest by itself.
func Parse(text string) ([]*Object, error) { return new(Parser).Parse(text) }

// Parse reads a manifest as kubectl would. The text may hold secrets, so errors quote only the kinds and names of objects.
func (p *Parser) Parse(text string) (objects []*Object, err error) {
	if len(text) > maxManifest {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxManifest>>20)
	}
	if p.totalSize += len(text); p.totalSize > maxTotalSize {
		return nil, fmt.Errorf("%w: together they are over the limit of %d MiB", ErrTooLarge, maxTotalSize>>20)
	}
	if text = textfile.Decode(text); !utf8.ValidString(text) {
		return nil, errors.New("it is not text in UTF-8")
	}
	all, err := p.documents([]byte(text))
	if err != nil {
		return nil, err
	}
	for i, data := range all {
		var value any
		if kubejson.Unmarshal(data, &value) != nil {
			return nil, fmt.Errorf("document %d holds a number that is out of range", i+1)
		}
		if objects, err = appendObjects(objects, value); err != nil {
			return nil, fmt.Errorf("document %d: %w", i+1, err)
		}
	}
	if len(objects) == 0 {
		return nil, errors.New("it holds no object")
	}
	return objects, nil
}

// documents returns each YAML document that is not empty, as JSON.
func (p *Parser) documents(text []byte) (all [][]byte, err error) {
	if json.Valid(text) {
		return [][]byte{text}, nil
	}
	if err := p.checkExpansion(text); err != nil {
		return nil, err
	}
	for decoder := oldyaml.NewDecoder(bytes.NewReader(text)); ; {
		var value any
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return nil, notYAML(len(all)+1, err)
		case value == nil:
			continue
		}
		data, err := oldyaml.Marshal(value)
		if err == nil {
			data, err = yaml.YAMLToJSON(data)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d holds a key or a number that JSON cannot", len(all)+1)
		}
		all = append(all, data)
	}
}

// notYAML passes on a syntax error, which is only a line number and fixed words. It replaces other errors, which quote the text.
func notYAML(document int, err error) error {
	if m := regexp.MustCompile(`^yaml: (line \d+: .*)$`).FindStringSubmatch(err.Error()); m != nil {
		return fmt.Errorf("it is not valid YAML at %s", m[1])
	}
	if strings.Contains(err.Error(), "excessive aliasing") {
		return fmt.Errorf("document %d consists almost entirely of YAML aliases, which Kubernetes refuses", document)
	}
	return fmt.Errorf("document %d is not valid YAML; look for a value that needs quotes, or a {{ template }} that was not filled in", document)
}

// appendObjects adds an object, or the items of a List.
func appendObjects(objects []*Object, value any) (_ []*Object, err error) {
	fields, isMapping := value.(map[string]any)
	if !isMapping {
		return nil, errors.New("it is not an object with apiVersion, kind and metadata")
	}
	o := &Object{Object: fields}
	items, hasItems := fields["items"].([]any)
	if o.GetKind() != "List" && (!hasItems || !strings.HasSuffix(o.GetKind(), "List")) {
		return append(objects, o), check(o)
	}
	for i, item := range items {
		if objects, err = appendObjects(objects, item); err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return objects, nil
}

func check(o *Object) error {
	switch {
	case !regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*/)?[a-z][a-z0-9-]*$`).MatchString(o.GetAPIVersion()):
		return errors.New("it has no apiVersion such as v1 or apps/v1")
	case !regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`).MatchString(o.GetKind()):
		return errors.New("it has no kind such as ConfigMap")
	case strings.HasPrefix(o.GetAPIVersion(), "kustomize.config.k8s.io/"):
		return errors.New("it is a kustomization, and kcl takes what `kubectl kustomize` prints")
	case o.GetName() == "":
		return fmt.Errorf("the %s has no metadata.name that is text", o.GetKind())
	case len(content.IsPathSegmentName(o.GetName()))+len(content.IsPathSegmentName(o.GetNamespace())) > 0:
		return fmt.Errorf("the %s has a name or a namespace that no object can have", o.GetKind())
	}
	if namespace, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "namespace"); namespace != nil && namespace != o.GetNamespace() {
		return fmt.Errorf("the namespace of %s needs quotes", Name(o))
	}
	for _, key := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(o.Object, "metadata", key); err != nil {
			return fmt.Errorf("the %s of %s must be text, so numbers, true and false need quotes", key, Name(o))
		}
	}
	if data, err := o.MarshalJSON(); err != nil || len(data) > maxObject {
		return fmt.Errorf("%s is larger than the API server's limit of %d MiB", Name(o), maxObject>>20)
	}
	// What `kubectl get -o yaml` adds would tie the object to another cluster.
	for _, key := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"} {
		unstructured.RemoveNestedField(o.Object, "metadata", key)
	}
	return nil
}

// Name names an object in messages.
func Name(o *Object) string {
	return o.GetKind() + " " + strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
}
