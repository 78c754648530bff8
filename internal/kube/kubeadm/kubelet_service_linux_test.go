package kubeadm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestTheReserveFollowsTheNodesSize(t *testing.T) {
	for _, c := range []struct {
		cpus, memoryMiB int
		etcd            bool
		want            string
	}{
		{1, 460, false, "70m 115Mi"}, {2, 3900, false, "80m 440Mi"}, {8, 32000, false, "140m 1750Mi"}, {128, 512000, false, "400m 11350Mi"},
		// The smallest control plane that kcl accepts keeps 1820m and 1300 MiB for pods.
		{2, 1700, true, "180m 400Mi"}, {4, 16000, true, "200m 2688Mi"},
	} {
		dir := t.TempDir()
		files := map[string]string{"stat": "cpu 1\n" + strings.Repeat("cpu0 1\n", c.cpus), "meminfo": fmt.Sprintf("MemTotal: %d kB\n", c.memoryMiB<<10)}
		if c.etcd {
			files["etcd.env"] = ""
		}
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		out, err := exec.CommandContext(t.Context(), "/bin/sh", "-c", reserveScript+`cat "$3"`, "reserve", dir, dir+"/etcd.env", dir+"/out").CombinedOutput()
		cpu, memory, _ := strings.Cut(c.want, " ")
		if err != nil || !strings.HasSuffix(string(out), "kubeReserved:\n  cpu: "+cpu+"\n  memory: "+memory+"\n") {
			t.Errorf("%+v: %v: %s", c, err, out)
		}
		predicted := WorkerReservations(spec.Defaults(), int64(c.cpus), int64(c.memoryMiB))[0]
		if !c.etcd && (predicted["cpu"] != cpu || predicted["memory"] != memory) {
			t.Errorf("%+v: the autoscaler is told of %v", c, predicted)
		}
	}
}
