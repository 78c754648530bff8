package textfile

import "testing"

func TestOnlyAByteOrderMarkChangesTheData(t *testing.T) {
	for data, want := range map[string]string{
		"": "", "a": "a", "a\xe9": "a\xe9", "a\x00b\x00": "a\x00b\x00",
		"\ufeffé": "é", "\ufeff\xe9": "\xe9", "\xff\xfea\x00\xe9\x00": "aé", "\xfe\xff\x00a": "a", "\xff\xfea\x00b": "a\ufffd",
	} {
		if got := Decode(data); got != want {
			t.Errorf("%q gives %q, want %q", data, got, want)
		}
	}
}
