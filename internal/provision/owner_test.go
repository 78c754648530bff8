package provision

import "testing"

// Only the very words that kcl writes make something a cluster's.
func FuzzMark(f *testing.F) {
	for _, text := range []string{"kcl cluster demo id 01ab", "kcl cluster demo  id 01ab", "kcl cluster demo id 01ab (copy)", "KCL cluster demo id 01ab", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if owner := ownerOf(text); owner != (Owner{}) && (owner.mark() != text || owner.Name == "" || owner.ID == "") {
			t.Errorf("%q is taken for the mark of %+v", text, owner)
		}
	})
}
