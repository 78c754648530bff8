package etcd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// runScript runs a script in a directory with these files, of which those that start with #! stand in for binaries.
func runScript(t *testing.T, script string, files map[string]string, env []string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	files["script"] = script
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), "/bin/sh", append([]string{"script"}, args...)...)
	cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + dir + ":" + os.Getenv("PATH")}, env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func fakeDF(totalMiB, freeMiB int) string {
	return fmt.Sprintf("#!/bin/sh\necho header; echo disk %d 0 %d\n", totalMiB<<10, freeMiB<<10)
}

// startedWith returns the variables that etcd gets, without their prefix.
func startedWith(t *testing.T, version string, env ...string) []string {
	t.Helper()
	return strings.Fields(runScript(t, startScript, map[string]string{
		"etcd": "#!/bin/sh\nif [ $# = 1 ]; then echo 'etcd Version: " + version + "'; else env | sed -n 's/^ETCD_//p' | LC_ALL=C sort; fi\n",
	}, env, "etcd"))
}

func TestOnlyATunedMemberHasTheLargerQuota(t *testing.T) {
	for _, tuned := range []bool{false, true} {
		units := Options{Tuned: tuned}.service().Units
		if unit := units[len(units)-1].Content; strings.Contains(unit, "\nEnvironment=ETCD_QUOTA_BACKEND_BYTES=4294967296\n") != tuned {
			t.Errorf("with Tuned %t, the unit is:\n%s", tuned, unit)
		}
	}
}

func TestEachReleaseGetsItsOwnNamesAndUsersSettingsWin(t *testing.T) {
	const current = "CORRUPT_CHECK_TIME=6h FEATURE_GATES=InitialCorruptCheck=true WATCH_PROGRESS_NOTIFY_INTERVAL=5s"
	for _, c := range []struct{ version, env, want string }{
		{"3.5.24", "", "EXPERIMENTAL_CORRUPT_CHECK_TIME=6h EXPERIMENTAL_INITIAL_CORRUPT_CHECK=true EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=5s"},
		{"3.6.17", "", current},
		{"3.7.0", "", current},
		{"3.6.17", "ETCD_FEATURE_GATES=A=true ETCD_EXPERIMENTAL_CORRUPT_CHECK_TIME=1h",
			"EXPERIMENTAL_CORRUPT_CHECK_TIME=1h FEATURE_GATES=A=true,InitialCorruptCheck=true WATCH_PROGRESS_NOTIFY_INTERVAL=5s"},
		{"3.6.17", "ETCD_FEATURE_GATES=InitialCorruptCheck=false", strings.Replace(current, "=true", "=false", 1)},
	} {
		if got := strings.Join(startedWith(t, c.version, strings.Fields(c.env)...), " "); got != c.want {
			t.Errorf("%s with %q got\n%s, not\n%s", c.version, c.env, got, c.want)
		}
	}
}

func TestDefragmentationWaitsForGainHealthAndTheLock(t *testing.T) {
	const etcdctl = `#!/bin/sh
case "$1 $2" in
"endpoint status") echo "[{\"Status\":{\"dbSize\":$((SIZE << 20)),\"dbSizeInUse\":$((USED << 20)),\"dbSizeQuota\":1}}]" ;;
"endpoint health") [ "$DOWN" != member ] && [ "$DOWN${LOCKED:-}" != laterheld ] ;;
"member list") printf '%s\n' $MEMBERS ;;
"lock --ttl") shift 5; LOCKED=held exec "$@" ;;
defrag*) echo "defrag with the lock ${LOCKED:-free}" ;;
esac
`
	for change, want := range map[string]string{
		"DOWN=none":                         "defrag with the lock held",
		"MEMBERS=started":                   "defrag with the lock held",
		"USED=700":                          "only 200 of 900 MiB are unused",
		"SIZE=120":                          "only 70 of 120 MiB are unused",
		"USED=550":                          "the disk has 1000 MiB free",
		"DOWN=member":                       "a member is down",
		"DOWN=later":                        "a member is down",
		"DOWN=api":                          "the API server at 10.0.0.5 is not ready",
		"MEMBERS=started started":           "joining or leaving",
		"MEMBERS=started started unstarted": "joining or leaving",
	} {
		out := runScript(t, defragScript, map[string]string{
			"etcdctl": etcdctl, "df": fakeDF(9000, 1000), "curl": "#!/bin/sh\n[ \"$DOWN\" != api ]\n", "hosts": "10.0.0.5 api.kcl.internal\n",
		}, []string{
			"KCL_DATA_DIR=.", "KCL_HOSTS=hosts", "KCL_TIMEOUT=5m", "KCL_LOCK=/lock", "KCL_LOCK_SECONDS=9",
			"SIZE=900", "USED=50", "DOWN=none", "MEMBERS=started started started", change,
		})
		if !strings.Contains(out, want) || strings.Contains(out, "defrag with") != strings.HasPrefix(want, "defrag with") {
			t.Errorf("with %s, want %q, got %q", change, want, out)
		}
	}
}
