package cloud

import (
	"bytes"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec/clusterfile"
)

func FuzzEntry(f *testing.F) {
	for _, settings := range []string{
		"auth: {auth_url: 'https://{region_name}.k/v2.0', username: u, password: 0071}, regions: [a, {name: b, values: {interface: [admin]}}]",
		"auth_type: v3multifactor, auth_url: 'http://k', auth_methods: [v3totp, v3token], token: t, user_id: i",
		"auth_type: v3oidcpassword, auth_url: 'http://k', identity_provider: i, protocol: p, client_id: c, username: u, discovery_endpoint: 'http://d'",
		"profile: p, regions: {a: b}, auth: [x]", "auth_url: 'http://k/{password}', password: p, tenant-name: n", "",
	} {
		f.Add([]byte("clouds: {c: {"+settings+"}}\npublic-clouds: {p: {regions: [r]}}"), "")
	}
	f.Add([]byte("clouds: {c: {regions: [a, A, '']}, d: ~}"), "a")
	f.Fuzz(func(t *testing.T, data []byte, region string) {
		doc, err := clusterfile.Parse("clouds.yaml", bytes.NewReader(data))
		if err != nil {
			return
		}
		config := &Config{getenv: func(string) string { return "" }, clouds: doc, public: doc}
		for _, name := range config.Names() {
			if err := vet(t, config, name, region); err != nil && (!failure.Is(err, failure.BadInput) || failure.Describe(err).Fix == "") {
				t.Errorf("not bad input with a fix: %v", err)
			}
		}
	})
}

// vet does all that comes before a login's first request.
func vet(t *testing.T, config *Config, name, region string) error {
	e, err := config.Entry(name, region)
	if err != nil {
		return err
	}
	if listed := regionNames(e.regions); len(listed) > 0 && e.Region() != "" && !slices.Contains(listed, e.Region()) && !slices.Contains(listed, "") {
		t.Errorf("the region %q is not in %q", e.Region(), listed)
	}
	address, err := e.authURL()
	if err != nil {
		return err
	}
	if v3 := keystoneAddress(address); Host(v3) != Host(address) || !strings.HasSuffix(v3, "/v3/") || keystoneAddress(v3) != v3 {
		t.Errorf("%q became %q", address, v3)
	}
	if _, err := newAuthenticator(e); err != nil {
		return err
	}
	key := e.loginKey()
	if e.settings["password"] != "" {
		e.auth.Password += "x"
		if e.settings["password"] += "x"; e.loginKey() != key {
			t.Error("the cache's key depends on the password")
		}
	}
	if e.settings["username"] += "x"; e.loginKey() == key {
		t.Error("the cache's key does not depend on the user")
	}
	return e.checkInterfaces()
}

func FuzzErrorBody(f *testing.F) {
	for _, body := range []string{
		`{"NeutronError": {"type": "OverQuota", "message": "Over."}}`, `{"overLimit": {"message": "m", "retryAfter": 3}}`, "<h1>Down</h1>\xff",
		`{"faultstring": "Quota has been met"}`, `{"error": "invalid_grant"}`, `{"a": {"message": "1"}, "b": {"message": "2"}}`, `[1]`,
		`{"message": "Bad. Value: c2Vj is too long"}`, strings.Repeat("QUJD", 20) + strings.Repeat(" é", 300),
	} {
		f.Add(uint8(13), []byte(body))
	}
	f.Fuzz(func(t *testing.T, status uint8, body []byte) {
		response := gophercloud.ErrUnexpectedResponseCode{Method: "GET", URL: "http://c/p", Actual: 400 + int(status), Body: body}
		err := Explain(response)
		message, described := strings.TrimPrefix(err.Error(), "GET /p answered "+strconv.Itoa(response.Actual)+": "), failure.Describe(err)
		if utf8.RuneCountInString(message) > 401 || strings.ContainsAny(message, "\r\n") || regexp.MustCompile(`[A-Za-z0-9+/]{48}`).MatchString(message) {
			t.Errorf("the message is %q", message)
		}
		if Status(err) != response.Actual || Explain(response).Error() != err.Error() || (described.Class == failure.Transient) == (described.Fix != "") {
			t.Errorf("got %+v", described)
		}
	})
}

func FuzzRetryAfter(f *testing.F) {
	for _, text := range []string{"7", " 0.5", "-1", "NaN", "1e999", "99999999999999999999", "Sat, 01 Jan 2000 00:00:07 GMT", "9999-01-01T00:00:00Z", ""} {
		f.Add(text, uint16(7))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint16) {
		now, want := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Duration(seconds)*time.Second
		if got := retryAfter(text, now); got < 0 || got > maxRetryAfter {
			t.Errorf("%q is %s", text, got)
		}
		for _, form := range []string{strconv.Itoa(int(seconds)), now.Add(want).Format(http.TimeFormat), now.Add(want).Format(time.RFC3339)} {
			if got := retryAfter(form, now); got != want {
				t.Errorf("%q is %s", form, got)
			}
		}
	})
}

func FuzzCachedToken(f *testing.F) {
	const live = `{"key": "k", "token": "t", "expires": "2999-01-01T00:00:00Z"}`
	for _, text := range []string{live, live[:30], strings.Replace(live, "2999", "1999", 1), strings.Replace(live, `"t"`, `"t\n"`, 1), "null"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cached, ok := parseCachedToken(data, "k")
		if !ok {
			return
		}
		if cached.Token == "" || strings.ContainsAny(cached.Token, " \r\n\x00") || cached.Expires.Year() < 2020 {
			t.Errorf("accepted %+v", cached)
		}
		if _, ok := parseCachedToken(data, "other"); ok {
			t.Error("it serves another login")
		}
		if _, ok := parseCachedToken(slices.Concat(data, bytes.Repeat([]byte(" "), maxCacheFile)), "k"); ok {
			t.Error("a file past the limit was accepted")
		}
		if saved, err := json.Marshal(cached); err == nil {
			if again, _ := parseCachedToken(saved, "k"); again.Token != cached.Token && len(saved) <= maxCacheFile {
				t.Errorf("%+v came back as %+v", cached, again)
			}
		}
	})
}
