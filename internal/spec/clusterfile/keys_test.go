package clusterfile

import (
	"regexp"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func eachKey(keys []Key, parent string, visit func(path string, k Key)) {
	for _, k := range keys {
		visit(parent+k.Name, k)
		eachKey(k.Keys, parent+k.Name+".", visit)
	}
}

func TestEveryKeyHasHelpAndTheChoicesThatAreChecked(t *testing.T) {
	keys, err := Keys()
	if err != nil {
		t.Fatal(err)
	}
	eachKey(keys, "", func(path string, k Key) {
		if k.Help == "" {
			t.Errorf("help.yaml says nothing of %s", path)
		}
		if k.Choices == nil || strings.HasPrefix(path, "workers.") {
			return
		}
		file := "{" + strings.ReplaceAll(path, ".", ": {") + ": zzzzzzzzzzzzzzzzzzzz" + strings.Repeat("}", strings.Count(path, ".")+1)
		if key, inClass := strings.CutPrefix(path, "addons.storageClasses."); inClass {
			file = "{addons: {storageClasses: [{name: a, " + key + ": zzzzzzzzzzzzzzzzzzzz}]}}"
		}
		file = regexp.MustCompile(`firewall: (\{.*?\})`).ReplaceAllString(file, "firewall: [$1]")
		doc, err := Parse("f", strings.NewReader(file))
		if err == nil {
			_, err = Resolve(spec.Defaults(), nil, doc)
		}
		if want := ": " + strings.Join(k.Choices, ", ") + "."; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q in %v", path, want, err)
		}
	})
}
