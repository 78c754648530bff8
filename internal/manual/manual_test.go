package manual

import (
	"bytes"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

var update = flag.Bool("update", false, "rewrite docs/reference")

const directory = "../../docs/reference/"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheReferenceIsNotStale(t *testing.T) {
	for name, text := range must(Reference()) {
		if *update {
			must(0, os.WriteFile(directory+name, text, 0o644))
		}
		if !bytes.Equal(must(os.ReadFile(directory+name)), text) {
			t.Errorf("docs/reference/%s is stale; run `make golden`", name)
		}
	}
}

func TestTheSchemaTakesTheDocsFilesAndFindsMistakes(t *testing.T) {
	schema := must(jsonschema.NewCompiler().Compile(directory + "schema.json"))
	check := func(file string) error {
		return schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(must(yaml.YAMLToJSON([]byte(file)))))))
	}
	// The other blocks are a clouds.yaml or Kubernetes objects.
	otherYAML := regexp.MustCompile(`(?m)^(clouds:|apiVersion: (apps/)?v1)$`)
	checked := 0
	for _, page := range writtenPages() {
		for _, block := range strings.Split(read(page), "```yaml\n")[1:] {
			if file, _, _ := strings.Cut(block, "```"); !otherYAML.MatchString(file) {
				checked++
				if err := check(file); err != nil {
					t.Errorf("%s: %v", page, err)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("the docs have no cluster file")
	}
	for _, mistake := range []string{"title: a", "engine: mesos", "workers: [{count: two}]", "workers: {count: 2}", "preBootstrap: [{ran: a}]"} {
		if check(mistake) == nil {
			t.Errorf("%q passes", mistake)
		}
	}
}
