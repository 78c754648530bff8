//go:build linux

package cgroup

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestParseHybrid(t *testing.T) {
	table, err := parse(`25 1 0:22 / /sys/fs/cgroup ro shared:9 - tmpfs tmpfs ro,mode=755
26 25 0:23 / /sys/fs/cgroup/unified rw shared:10 - cgroup2 cgroup2 rw,nsdelegate
27 25 0:24 / /sys/fs/cgroup/systemd rw shared:11 - cgroup cgroup rw,xattr,name=systemd
28 25 0:25 / /sys/fs/cgroup/cpu,cpuacct rw shared:12 - cgroup cgroup rw,cpu,cpuacct
29 25 0:26 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
30 1 0:27 / /opt/elsewhere rw - cgroup cgroup rw,net_cls
`, `5:net_cls:/
4:memory:/docker/abc/job
3:cpu,cpuacct:/
1:name=systemd:/user.slice/a:b.scope
0::/user.slice
`)
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, Group{
		"/sys/fs/cgroup/memory/job/box",
		"/sys/fs/cgroup/cpu,cpuacct/box",
		"/sys/fs/cgroup/systemd/user.slice/a:b.scope/box",
		"/sys/fs/cgroup/unified/user.slice/box",
	}, table.Place("box"))
	var mounts []string
	for _, h := range table {
		kind, options := h.filesystem()
		mounts = append(mounts, strings.Join(append([]string{kind, options}, h.aliases()...), " "))
	}
	assertEqual(t, []string{"cgroup memory", "cgroup cpu,cpuacct cpu cpuacct", "cgroup none,name=systemd", "cgroup2 "}, mounts)
}

func TestParseV2(t *testing.T) {
	table, err := parse(`35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate
36 35 0:31 / /sys/fs/cgroup/net_cls rw - cgroup net_cls rw,net_cls
`, "1:net_cls:/\n0::/user.slice/session-1.scope\n")
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, Table{{Mountpoint: Root, Home: Root + "/user.slice/session-1.scope"}}, table)
	assertEqual(t, Group{"/sys/fs/cgroup/box/server"}, table.Place("box").Child("server"))
}

func TestParseWithoutCgroups(t *testing.T) {
	if _, err := parse("22 1 0:20 / /sys rw - sysfs sysfs rw\n", "0::/\n"); err == nil {
		t.Error("a host without cgroup mounts was accepted")
	}
}

func assertEqual(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}
