package download

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/failure"
)

func wantError(t *testing.T, err error, class failure.Class, text string) {
	t.Helper()
	if !failure.Is(err, class) || !strings.Contains(err.Error(), text) || failure.Describe(err).Fix == "" {
		t.Errorf("want an error of class %d with a fix and %q, got %v", class, text, err)
	}
}

func TestAStalledTransferEnds(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.URL.Path == "/begins" {
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	}))
	defer server.Close()
	transport := Transport{stallTimeout: 50 * time.Millisecond}
	for _, path := range []string{"/silent", "/begins"} {
		source, _ := ParseSource(server.URL + path)
		stream, err := source.Open(t.Context(), transport, true)
		if err == nil {
			_, err = io.ReadAll(stream)
			stream.Close()
		}
		wantError(t, err, failure.Transient, "sent nothing for 50ms")
	}
	_, err := (&http.Client{Transport: transport}).Post(server.URL, "", strings.NewReader("an upload")) //nolint:bodyclose // There is no reply.
	wantError(t, err, failure.Transient, "sent nothing for 50ms")
}

func TestABadURLIsNotRepeated(t *testing.T) {
	for _, text := range []string{
		"https://me:hush/x@host/a", "https://me:12/hush@host/a", "https://hush#x@host/a", "https://me:hush%@host/a",
		"https:/me:hush@host/a", "ftp://me:hush@host/a", " https://me:hush@/a",
	} {
		if _, err := ParseSource(text); !failure.Is(err, failure.BadInput) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
