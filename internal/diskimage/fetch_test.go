package diskimage

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/testkit/disktest"
)

func fileOf(t *testing.T, data []byte) download.Source {
	path := filepath.Join(t.TempDir(), "disk")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return must(download.ParseSource(path))
}

func served(t *testing.T, handler http.HandlerFunc) download.Source {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return must(download.ParseSource(server.URL + "/disk?token=secret"))
}

func sumOf(data []byte) download.Checksum {
	return download.Checksum{Algorithm: "sha256", Value: fmt.Sprintf("%x", sha256.Sum256(data))}
}

func TestNoPartOfAPackedFilePasses(t *testing.T) {
	for _, whole := range [][]byte{fixture("gpt.raw.xz"), fixture("gpt.raw.bz2"), disktest.Gzip(disktest.MBR())} {
		// xz's blocks end at multiples of 4.
		for length := 8; length < len(whole); length += 4 {
			if compressionOf(whole) != "xz" && length%64 != 8 && length < len(whole)-8 {
				continue
			}
			_, err := Fetch(t.Context(), fileOf(t, whole[:length]), Options{})
			wantError(t, err, failure.Refused, compressionOf(whole)+" data ends early")
		}
		_, err := Fetch(t.Context(), fileOf(t, disktest.With(whole, len(whole)/2, "damage")), Options{})
		wantError(t, err, failure.Refused, compressionOf(whole)+" data")
	}
}

func TestSizeIsBounded(t *testing.T) {
	disk := disktest.MBR()
	for _, source := range []download.Source{
		served(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(disk) }),
		// Nothing follows, so only the header can be what is refused.
		served(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "99999999") }),
	} {
		_, err := Fetch(t.Context(), source, Options{Checksum: sumOf(disk), limit: 512 << 10})
		wantError(t, err, failure.Refused, "limit of 512.0 KiB")
	}
	packed := fileOf(t, disktest.Gzip(disk))
	_, err := Fetch(t.Context(), packed, Options{limit: disktest.Size - 1})
	wantError(t, err, failure.Refused, "larger than the limit")
	must(Fetch(t.Context(), packed, Options{limit: disktest.Size})).Close()
}

func TestARedirectGetsNoQueryAndNothingIsDecoded(t *testing.T) {
	packed := disktest.Gzip(disktest.MBR())
	mirror := served(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Referer() != "" {
			t.Errorf("the mirror was told %s", r.Referer())
		}
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed)
	})
	source := served(t, http.RedirectHandler(mirror.String(), http.StatusFound).ServeHTTP)
	file := must(Fetch(t.Context(), source, Options{Checksum: sumOf(packed)}))
	defer file.Close()
	if file.Compression != "gzip" || file.Hashes["sha256"] != sumOf(disktest.MBR()).Value {
		t.Errorf("got %+v", file)
	}
}
