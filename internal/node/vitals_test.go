package node

import (
	"os/exec"
	"runtime"
	"testing"
	"time"
)

func TestVitalsAreParsed(t *testing.T) {
	got := parseVitals(`cpu  100 1 20 800 50 2 3 4 9 9
MemTotal:        4000 kB
MemAvailable:    1000 kB
cpus 2
uptime 90.75 170.10
load 1.25 0.50 0.10 1/200 300
disk 4096 1000 600 500 /var/lib
disk 4096 100 10 10 /var/lib/etcd
disk 4096 1000 600 500 /var/lib/kubelet
pods 7
`)
	want := Vitals{
		BusyTicks: 130, Ticks: 980, CPUs: 2, Load: 1.25, Uptime: 90 * time.Second, Pods: 7,
		Memory: Capacity{Used: 3000 << 10, Total: 4000 << 10}, Disk: Capacity{Used: 90 * 4096, Total: 100 * 4096}, DiskPath: "/var/lib/etcd",
	}
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTheVitalsScriptReportsThisMachine(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("nodes run Linux")
	}
	out, err := exec.Command("sh", "-c", vitalsScript).Output()
	v := parseVitals(string(out))
	if err != nil || v.BusyTicks <= 0 || v.CPUs < 1 || v.Memory.Used <= 0 || v.Memory.Share() >= 1 || v.Disk.Total == 0 || v.Uptime == 0 {
		t.Errorf("%v: %+v from\n%s", err, v, out)
	}
}
