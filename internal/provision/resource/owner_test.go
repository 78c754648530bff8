package resource

import (
	"testing"
)

// Only the exact text that kcl writes is an owner tag.
func FuzzOwnerTag(f *testing.F) {
	for _, text := range []string{"kcl cluster demo id 01ab", "kcl cluster demo  id 01ab", "kcl cluster demo id 01ab (copy)", "KCL cluster demo id 01ab", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if owner := ParseOwnerTag(text); owner != (Owner{}) && (owner.Tag() != text || owner.Name == "" || owner.ID == "") {
			t.Errorf("%q is taken for the owner tag of %+v", text, owner)
		}
	})
}
