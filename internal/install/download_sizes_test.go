//go:build linux

package install

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestARunningDownloadIsMeasured(t *testing.T) {
	// curl may hold the last bytes that it has received in its output buffer.
	const sent, buffered = 3 << 20, 64 << 10
	release, ended := make(chan struct{}), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, sent)) // The test fails if the bytes do not arrive.
		_ = http.NewResponseController(w).Flush()
		<-release
	}))
	defer server.Close()
	c := mirrored(t, nil)
	c.URL, c.ChecksumURL = server.URL, ""
	go func() {
		defer close(ended)
		_, _, _ = download(t, c) // Other tests check how a download ends.
	}()
	defer func() {
		close(release)
		<-ended
	}()

	var output []byte
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		var err error
		if output, err = exec.Command("sh", "-c", DownloadSizesScript()).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		for line := range strings.Lines(string(output)) {
			if size, _ := strconv.Atoi(strings.Fields(line)[0]); size > sent-buffered && size <= sent {
				return
			}
		}
	}
	t.Errorf("want a download of about %d bytes, got %q", sent, output)
}

func TestDownloadSizesAreReadForBothVersionsOfCgroups(t *testing.T) {
	const output = `12 0::/system.slice/system-kcl\x2ddownload.slice/kcl-download@etcd.service
34 2:cpu:/ 1:name=systemd:/system.slice/system-kcl\x2ddownload.slice/kcl-download@runc.service
56 0::/user.slice/session-1.scope
many 0::/system.slice/kcl-download@cni.service
`
	if got := ParseDownloadSizes(output); !maps.Equal(got, map[string]int64{"etcd": 12, "runc": 34}) {
		t.Errorf("got %v", got)
	}
}
