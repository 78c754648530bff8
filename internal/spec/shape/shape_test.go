package shape

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kubelet "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"
)

var update = flag.Bool("update", false, "generate the shapes again from upstream's types")

func describe(t *testing.T, goType reflect.Type) any {
	switch {
	case goType == reflect.TypeFor[metav1.Duration]():
		return Duration
	case goType == reflect.TypeFor[resource.Quantity](), goType == reflect.TypeFor[resource.QuantityValue]():
		return Quantity
	case goType == reflect.TypeFor[time.Duration]():
		return Int64
	case reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return Any
	}
	switch goType.Kind() {
	case reflect.Pointer:
		return describe(t, goType.Elem())
	case reflect.Slice:
		return []any{describe(t, goType.Elem())}
	case reflect.Map:
		return map[string]any{otherKeys: describe(t, goType.Elem())}
	case reflect.Struct:
		keys := map[string]any{}
		for _, field := range reflect.VisibleFields(goType) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name != "" && name != "-" && (len(field.Index) == 1 || isInline(goType.Field(field.Index[0]))) {
				keys[name] = describe(t, field.Type)
			}
		}
		return keys
	}
	kind, known := map[reflect.Kind]Kind{
		reflect.String: String, reflect.Bool: Bool, reflect.Float32: Float, reflect.Float64: Float,
		reflect.Int32: Int32, reflect.Uint32: Int32, reflect.Int: Int64, reflect.Int64: Int64,
	}[goType.Kind()]
	if !known {
		t.Fatalf("no kind describes %s", goType)
	}
	return kind
}

func isInline(field reflect.StructField) bool {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name == ""
}

func TestGeneratedShapesMatchUpstreamTypes(t *testing.T) {
	for file, goType := range map[string]reflect.Type{
		"kubelet.yaml":   reflect.TypeFor[kubelet.KubeletConfiguration](),
		"kubeProxy.yaml": reflect.TypeFor[kubeproxy.KubeProxyConfiguration](),
	} {
		text, err := yaml.Marshal(describe(t, goType))
		if err != nil {
			t.Fatal(err)
		}
		want := "# Generated from " + goType.PkgPath() + " by `make golden`. Do not edit.\n" + string(text)
		if *update {
			if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, err := os.ReadFile(file)
		if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
			t.Errorf("%s is out of date; run `make golden`: %v\n%s", file, err, diff)
		}
	}
}

func TestShapesUseOnlyKnownKinds(t *testing.T) {
	var check func(field string, s Shape)
	check = func(field string, s Shape) {
		switch kind := s.Kind(); {
		case kind == List:
			check(field+"[]", s.Item())
		case kind == Mapping:
			for _, key := range append(s.Keys(), otherKeys) {
				if child, allowed := s.Key(key); allowed {
					check(field+"."+key, child)
				}
			}
		case s.description == nil, !slices.Contains([]Kind{Any, String, Bool, Int32, Int64, Float, Duration, Quantity}, kind):
			t.Errorf("%s is described as %v", field, s.description)
		}
	}
	for _, component := range []string{"kubeadm", "kubelet", "kubeProxy", "containerd"} {
		s, err := Of(component)
		if err != nil {
			t.Fatal(err)
		}
		check(component, s)
	}
}
