package choose

import (
	"testing"

	"example.com/kcl/internal/spec"
)

func TestBareMetalFlavorIsKnownByItsResources(t *testing.T) {
	for name, c := range map[string]struct {
		specs map[string]string
		want  string
	}{
		"plain":        {nil, spec.ServerVirtual},
		"Ironic's":     {map[string]string{"resources:CUSTOM_GOLD": "1", "resources:VCPU": "0"}, spec.ServerBareMetal},
		"with a GPU":   {map[string]string{"resources:CUSTOM_GPU": "1"}, spec.ServerVirtual},
		"pinned":       {map[string]string{"resources:CUSTOM_GPU": "1", "resources:VCPU": "0", "resources:PCPU": "4"}, spec.ServerVirtual},
		"none of them": {map[string]string{"resources:CUSTOM_GOLD": "0", "resources:VCPU": "0"}, spec.ServerVirtual},
	} {
		if got := typeOfFlavor(c.specs); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
