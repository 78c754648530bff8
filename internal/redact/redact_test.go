package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"example.com/kcl/internal/pki"
)

func TestKnownSecretGoesInEveryEncoding(t *testing.T) {
	const secret = `c0rrect "horse"&?>~`
	scrubber := New("", "ab", secret[:7], secret)
	for _, form := range []string{secret, url.QueryEscape(secret), base64.RawStdEncoding.EncodeToString([]byte(secret))} {
		if got := scrubber.Text("about " + form + " z"); got != "about "+Placeholder+" z" {
			t.Errorf("%q became %q", form, got)
		}
	}
	for _, before := range []string{"", "u", "u:", "me:"} {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			text := encoding.EncodeToString([]byte(before + secret + "\n"))
			if got := scrubber.Text(text); strings.Contains(got, text[8:16]) || strings.Contains(got, text[16:24]) {
				t.Errorf("%q became %q", text, got)
			}
		}
	}
}

func TestWhatLooksLikeASecretGoes(t *testing.T) {
	scrubber := New()
	for text, want := range map[string]string{
		"join with abcdef.0123456789abcdef now":         "join with # now",
		"got eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2ln.": "got #.",
		"using gAAAAABlmnopqrstuvwxyz_0123-456789= ok":  "using # ok",
		"join with SWMTKN-1-3pu6-7p73s1 now":            "join with # now",
		"OS_PASSWORD=hunter2 next":                      "OS_PASSWORD=# next",
		`{"password": "two \" words", "user": "me"}`:    `{"password": #, "user": "me"}`,
		`msg="{\"secret\":\"two words\"}"`:              `msg="{\"secret\":#}"`,
		"api_key: 'two words' next":                     "api_key: # next",
		"kubeadm --certificate-key 00ff --v 2":          "kubeadm --certificate-key # --v 2",
		"passcode=493027 device_code=abc next":          "passcode=# device_code=# next",
		"X-Auth-Token: 0123abcd":                        "X-Auth-Token: #",
		"Authorization: Basic bWU6aHVudGVyMg==":         "Authorization: Basic #",
		"Authorization: Bearer opaque-thing":            "Authorization: Bearer #",
		"GET https://me:p@ss@proxy:3128/a@b":            "GET https://#@proxy:3128/a@b",
	} {
		if got := strings.ReplaceAll(scrubber.Text(text), Placeholder, "#"); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestOrdinaryLinesStay(t *testing.T) {
	const text = "Started kcl-download@etcd.service.\nGET https://10.0.0.5:6443/api/v1/secrets\n" +
		"pulled sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08\nthe password is wrong\n"
	if got := New("hunter2").Text(text); got != text {
		t.Errorf("got %q", got)
	}
}

func TestUnknownKeyGoesHoweverItIsCut(t *testing.T) {
	pair, err := pki.NewSigningKey()
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(pair.Key), "\n")
	for name, text := range map[string]string{
		"whole":        "before\n" + pair.Key,
		"in a journal": "before\n" + strings.Join(lines, "\n12:00 unit: "),
		"escaped":      "before " + strings.Join(lines, `\n`),
		"no start":     "before\n" + strings.Join(lines[5:], "\n12:00 unit: "),
		"no end":       "before\n" + strings.Join(lines[:9], "\n12:00 unit: "),
		"in base64":    "before " + base64.StdEncoding.EncodeToString([]byte(pair.Key)),
	} {
		got := New().Text(text + "\nafter")
		if !strings.HasPrefix(got, "before") || !strings.HasSuffix(got, "after") || !strings.Contains(got, Placeholder) {
			t.Errorf("%s: got %s", name, got)
		}
		for _, line := range lines[1 : len(lines)-1] {
			if strings.Contains(got, line) {
				t.Errorf("%s: %q is left", name, line)
			}
		}
	}
}

func TestJSONStillParses(t *testing.T) {
	got, err := New(`a"b\c`).JSON(json.RawMessage(`{"list":["x a\"b\\c","token=t"],"n":9007199254740993}`))
	if want := `{"list":["x [redacted]","token=[redacted]"],"n":9007199254740993}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
