package node

import (
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestTheAuditLogIsReadAcrossItsRotatedFiles(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the script runs only on nodes")
	}
	dir := t.TempDir()
	for name, lines := range map[string]string{
		"audit-2026-01-01T00-00-00.000.log.gz": "1\n2\n", "audit-2026-01-02T00-00-00.000.log.gz": "3\n4\n",
		// The newest is still being compressed.
		"audit-2026-01-03T00-00-00.000.log": "5\n6\n", "audit-2026-01-03T00-00-00.000.log.gz": "5\n", "audit.log": "7\n8\n",
	} {
		content := bytes.NewBufferString(lines)
		if strings.HasSuffix(name, ".gz") {
			content.Reset()
			packer := gzip.NewWriter(content)
			if _, err := packer.Write([]byte(lines)); err != nil || packer.Close() != nil {
				t.Fatal(err)
			}
		}
		file, written := filepath.Join(dir, name), time.Unix(int64(lines[0]-'0'), 0)
		if err := os.WriteFile(file, content.Bytes(), 0o600); err != nil || os.Chtimes(file, written, written) != nil {
			t.Fatal(err)
		}
	}
	for _, c := range [][3]string{{"0", "0", ""}, {"1", "0", "8"}, {"2", "0", "78"}, {"5", "0", "45678"}, {"99", "0", "12345678"}, {"-1", "0", "12345678"}, {"-1", "3", "345678"}} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", auditLogScript, "audit-log", filepath.Join(dir, "audit.log"), c[0], c[1], "").CombinedOutput()
		if got := strings.ReplaceAll(string(out), "\n", ""); err != nil || got != c[2] {
			t.Errorf("%s lines since %s: %q and %v, want %s", c[0], c[1], got, err, c[2])
		}
	}
}

func TestAnAuditEventIsSummedUpOnOneLine(t *testing.T) {
	const at = `{"stageTimestamp":"2026-01-01T00:00:00.000001Z",`
	for line, want := range map[string]string{
		at + `"verb":"create","user":{"username":"ann"},"impersonatedUser":{"username":"bob"},"sourceIPs":["192.0.2.9","192.0.2.1"],
			"objectRef":{"resource":"pods","subresource":"exec","namespace":"a","name":"b\nc"},"responseStatus":{"code":101}}`: "ann as bob create pods/exec b c in a from 192.0.2.1: 101",
		at + `"verb":"get","requestURI":"/version","user":{},"responseStatus":{"code":401}}`: "(unauthenticated) get /version: 401",
		at + `"verb":"cut`: "",
	} {
		if entry, ok := parseAuditEvent("node-0", []byte(line)); entry.Message != want || ok != (want != "") || ok && string(entry.Event) != line {
			t.Errorf("got %+v, want %q", entry, want)
		}
	}
}
