package bootstrap

import (
	"os/exec"
	"strings"
	"testing"
)

func TestEnvValuesStayTextInAShell(t *testing.T) {
	for _, value := range []string{"", "a b", `$(exit 1) $HOME`, "`exit 1`", `"\" \`, "it's\nthe 集群 # ;"} {
		script := Env("/e", map[string]string{"V": value}).Content + `printf %s "$V"`
		if got, err := exec.Command("sh", "-c", script).Output(); err != nil || string(got) != value {
			t.Errorf("%q came back as %q, error %v", value, got, err)
		}
	}
}

func TestLint(t *testing.T) {
	const key = "-----BEGIN PRIVATE KEY-----"
	good := Config{
		Files: []File{Text("/etc/a.env", ""), Secret("/etc/key", key)},
		Units: []Unit{{Name: "a.service", Enable: true, Content: "[Service]\nEnvironmentFile=/etc/a.env\n[Install]\nWantedBy=x\n"}},
	}
	if err := good.Lint(); err != nil {
		t.Fatal(err)
	}
	for want, extra := range map[string]Config{
		"twice":          {Files: []File{Text("/etc/systemd/system/a.service", "")}},
		"both a file":    {Files: []File{Text("/etc", "")}},
		"private key":    {Files: []File{Text("/k", key)}},
		"no [Install]":   {Units: []Unit{{Name: "b.service", Enable: true, Content: "[Service]\nType=oneshot\n"}}},
		"nothing writes": {Units: []Unit{{Name: "b.service", Content: "[Service]\nEnvironmentFile=/etc/b.env\n"}}},
	} {
		if err := Merge(good, extra).Lint(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
