//go:build linux && e2e

package e2e

import "testing"

// TestFullDisk gives the state a real file system that fills up, at each point of a create in turn.
func TestFullDisk(t *testing.T) {
	c := newCluster(t, startDemoLab(t, "--no-nodes"), "tight", 3, "identity: {mode: application-credential}\n")
	c.run(t, `mkdir "$KCL_HOME"
create() { ./kcl create --yes -f spec.yaml --until servers; }
mount -t tmpfs -o size=4k tmpfs "$KCL_HOME"
failures=0
until create 2>errors; do
	grep -q 'no space left on device' errors || { cat errors; exit 1; }
	./kcl list >/dev/null
	failures=$((failures + 1))
	[ "$failures" -lt 40 ]
	rm -rf "$KCL_HOME"/clusters/*/runs
	mount -o remount,size=$((4 + 4 * failures))k "$KCL_HOME"
done
[ "$failures" -ge 5 ]
mount -o remount,size=1m "$KCL_HOME"
create
./kcl sandbox resources | grep -c 'application_credential'
./kcl delete tight --yes
`, "unshare", "--mount", "sh", "-eu").is(t, 0, "Nothing to change", "\n1\n", "is deleted")
	c.kcl(t, "sandbox", "resources").mustPrint(t, c.before)
}
