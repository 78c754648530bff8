package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzKnownSecretGoes(f *testing.F) {
	for _, secret := range []string{"hunter2", `a"b\c<d> &`, "пароль#;$", "two\nlines of it", "abababab"} {
		f.Add(secret, "password=ab", "-----END PRIVATE KEY-----")
	}
	f.Fuzz(func(t *testing.T, secret, before, after string) {
		// A secret that shares text with the placeholder cannot be distinguished from it.
		if len(secret) < shortestSecret || !utf8.ValidString(secret) || strings.ContainsAny(secret, "[]") || strings.Contains(Placeholder, secret) {
			return
		}
		scrubber := New(secret)
		quoted, _ := json.Marshal(secret)
		for _, form := range []string{secret, string(quoted[1 : len(quoted)-1]), url.QueryEscape(secret), base64.RawStdEncoding.EncodeToString([]byte(secret))} {
			if got := scrubber.Text(before + form + after); strings.Contains(got, form) {
				t.Errorf("%q is left in %q", form, got)
			}
		}
		var back []string
		if data, err := scrubber.JSON([]string{before + " " + secret}); err != nil || json.Unmarshal(data, &back) != nil || !strings.Contains(back[0], Placeholder) {
			t.Errorf("the JSON is %s, %v", data, err)
		}
	})
}
