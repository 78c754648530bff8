//go:build linux && openstack

// Package openstack drives the kcl binary against Debian's real OpenStack
// services, which scripts/openstack.sh boots once for all tests. Each test has
// a project of its own, and checks it as the administrator rather than take kcl's word.
package openstack

import (
	"fmt"
	"os"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/machine"
)

// patience is the deadline of any one command or wait. It allows for a busy machine.
const patience = 15 * time.Minute

func TestMain(m *testing.M) {
	machine.Init()
	// Anywhere else, the services' ports may be someone's real cloud.
	if os.Getenv("KCL_TEST_OPENSTACK_BOOTED") == "" {
		fmt.Fprintln(os.Stderr, "run this suite with `make test-openstack`, or in `scripts/openstack.sh shell`")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually retries until try returns "", which otherwise says what is awaited.
func eventually(t testing.TB, try func() string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(500 * time.Millisecond) {
		awaited := try()
		if awaited == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %s on %s", patience, awaited)
		}
	}
}
