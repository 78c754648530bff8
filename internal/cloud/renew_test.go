package cloud

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/failure"
)

// issuer is a Keystone whose clock is a day slow, and a service that takes only
// its newest token and never allows /denied.
type issuer struct {
	sync.Mutex
	logins, unauthorized int
	loginStatus          int
	valid                string
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.Lock()
	defer i.Unlock()
	switch now := time.Now().UTC().Add(-24 * time.Hour); {
	case r.URL.Host == "keystone":
		i.logins++
		if i.loginStatus != 0 {
			return reply(r, i.loginStatus, "")
		}
		i.valid = fmt.Sprint("token-", i.logins)
		body := fmt.Sprintf(`{"token": {"expires_at": %q}}`, now.Add(time.Hour).Format(time.RFC3339))
		return reply(r, http.StatusCreated, body, "X-Subject-Token", i.valid, "Date", now.Format(http.TimeFormat))
	case r.URL.Path == "/moved":
		return reply(r, http.StatusFound, "", "Location", "http://elsewhere/")
	case r.URL.Path == "/denied" || r.Header.Get(tokenHeader) != i.valid:
		i.unauthorized++
		return reply(r, http.StatusUnauthorized, "Not with "+cmp.Or(r.Header.Get(tokenHeader), "nothing"))
	}
	return reply(r, http.StatusOK, "")
}

func withLogin(t *testing.T, test func(t *testing.T, i *issuer, call func(path string, body io.Reader) error)) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{}
		k := &keystone{address: "http://keystone/v3/", transport: stack(i.RoundTrip), keyring: &Keyring{}}
		login, err := (&Login{Entry: &Entry{}, transport: &renewingTransport{keystone: k}}).As(t.Context(), gophercloud.AuthOptions{UserID: "u", Password: "p"})
		if err != nil {
			t.Fatal(err)
		}
		i.logins = 0
		test(t, i, func(path string, body io.Reader) error {
			opts := &gophercloud.RequestOpts{RawBody: body, OkCodes: []int{http.StatusOK}}
			_, err := login.Identity.Request(t.Context(), http.MethodPut, "http://nova"+path, opts) //nolint:bodyclose // gophercloud does.
			return Explain(err)
		})
	})
}

func TestManyCallersShareOneRenewal(t *testing.T) {
	withLogin(t, func(t *testing.T, i *issuer, call func(string, io.Reader) error) {
		i.valid = "revoked"
		var callers sync.WaitGroup
		for range 30 {
			callers.Go(func() {
				if err := call("/", strings.NewReader("x")); err != nil {
					t.Error(err)
				}
			})
		}
		if callers.Wait(); i.logins != 1 {
			t.Errorf("%d logins", i.logins)
		}
	})
}

func TestTokenIsRenewedAheadOfTimeAndAStreamIsSentOnce(t *testing.T) {
	withLogin(t, func(t *testing.T, i *issuer, call func(string, io.Reader) error) {
		upload := func() error { return call("/", iotest.OneByteReader(strings.NewReader("x"))) }
		for _, c := range []struct{ minutes, logins int }{{50, 0}, {5, 1}, {50, 1}, {600, 2}} {
			time.Sleep(time.Duration(c.minutes) * time.Minute)
			if err := upload(); err != nil || i.logins != c.logins {
				t.Errorf("%v: %d logins, %v", c, i.logins, err)
			}
		}
		i.valid = "revoked"
		if first, second := upload(), upload(); !failure.Is(first, failure.Transient) || second != nil || i.unauthorized != 1 {
			t.Errorf("got %v, then %v", first, second)
		}
	})
}

func TestSteady401EndsAfterAFewLogins(t *testing.T) {
	withLogin(t, func(t *testing.T, i *issuer, call func(string, io.Reader) error) {
		for range 20 {
			if err := call("/denied", nil); !strings.Contains(failure.Describe(err).Fix, "access rules") || !strings.HasSuffix(err.Error(), "Not with [redacted]") {
				t.Fatalf("got %v", err)
			}
		}
		if err := call("/", nil); err != nil || i.logins != maxRenewals {
			t.Errorf("%d logins, %v", i.logins, err)
		}
	})
}

func TestRefusedRenewalIsNeverRepeatedNorTakenForAMissingResource(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusNotFound} {
		withLogin(t, func(t *testing.T, i *issuer, call func(string, io.Reader) error) {
			i.valid, i.loginStatus = "revoked", status
			for range 5 {
				if err := call("/", nil); Status(err) != http.StatusUnauthorized || i.logins != 1 {
					t.Errorf("%d logins: %v", i.logins, err)
				}
				time.Sleep(time.Hour)
			}
		})
	}
}

func TestRenewalOutlivesKeystoneBeingDown(t *testing.T) {
	withLogin(t, func(t *testing.T, i *issuer, call func(string, io.Reader) error) {
		i.valid, i.loginStatus = "revoked", http.StatusServiceUnavailable
		during := call("/", nil)
		i.loginStatus = 0
		if after := call("/", nil); !failure.Is(during, failure.Transient) || after != nil {
			t.Errorf("got %v, then %v", during, after)
		}
	})
}

func TestTokenDoesNotFollowARedirectToAnotherHost(t *testing.T) {
	withLogin(t, func(t *testing.T, _ *issuer, call func(string, io.Reader) error) {
		if err := call("/moved", nil); err == nil || !strings.HasSuffix(err.Error(), "Not with nothing") {
			t.Errorf("got %v", err)
		}
	})
}
