package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/sandbox/api"
)

// TestMain lets the test binary be the daemon that Up starts.
func TestMain(m *testing.M) {
	Init()
	if len(os.Args) != 4 || os.Args[1] != "sandbox" {
		os.Exit(runTests(m))
	}
	if err := Serve(context.Background(), os.Args[3], os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSandbox(t *testing.T) Sandbox {
	t.Parallel()
	s := Sandbox{Home: filepath.Join(t.TempDir(), "it's a $home")}
	t.Cleanup(func() { check(t, s.Down(context.Background(), io.Discard)) })
	return s
}

func up(t *testing.T, s Sandbox) (status Status, progress string) {
	t.Helper()
	var text strings.Builder
	status, err := s.Up(t.Context(), Options{NoNodes: true}, &text)
	check(t, err)
	if status.State != Running {
		t.Fatalf("after up, the sandbox is %s", status.State)
	}
	return status, text.String()
}

func kill(t *testing.T, s Sandbox) {
	t.Helper()
	check(t, s.runDir().killDaemon())
	check(t, s.runDir().awaitEnd(t.Context(), killTimeout))
}

func wantState(t *testing.T, s Sandbox, want State) {
	t.Helper()
	if status, err := s.Status(t.Context()); err != nil || status.State != want {
		t.Errorf("the sandbox is %q (%v), want %s", status.State, err, want)
	}
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	if !slices.EqualFunc(entries, want, func(entry os.DirEntry, name string) bool { return entry.Name() == name }) {
		t.Errorf("%s holds %v, want %v", dir, entries, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestUpAndDownLeaveOtherFilesAlone(t *testing.T) {
	s := newSandbox(t)
	check(t, os.MkdirAll(s.Home, 0o700))
	check(t, os.WriteFile(filepath.Join(s.Home, "clouds.yaml"), []byte("mine"), 0o600))
	status, _ := up(t, s)
	clouds, err := os.ReadFile(status.CloudsFile)
	check(t, err)
	for _, want := range []string{status.URL + "/identity/v3", "trusteeAdmin: sandbox-trustee-admin"} {
		if !strings.Contains(string(clouds), want) {
			t.Errorf("clouds.yaml lacks %q", want)
		}
	}
	resources, err := s.Resources(t.Context())
	check(t, err)
	if !slices.ContainsFunc(resources, func(r api.Resource) bool { return r.Kind == "network" && r.Name == "public" }) {
		t.Errorf("no external network in\n%s", resources)
	}

	for range 2 {
		check(t, s.Down(t.Context(), io.Discard))
		wantState(t, s, Stopped)
		wantFiles(t, s.Home, "clouds.yaml")
	}
	if mine, _ := os.ReadFile(filepath.Join(s.Home, "clouds.yaml")); string(mine) != "mine" {
		t.Errorf("the user's own file now holds %q", mine)
	}
}

func TestUpsAtOnceShareOneDaemon(t *testing.T) {
	s := newSandbox(t)
	var group errgroup.Group
	pids := make([]int, 3)
	for i := range pids {
		group.Go(func() error {
			status, err := s.Up(t.Context(), Options{NoNodes: true}, io.Discard)
			pids[i] = status.PID
			return err
		})
	}
	check(t, group.Wait())
	status, progress := up(t, s)
	if want := slices.Repeat([]int{status.PID}, 3); !slices.Equal(pids, want) || !strings.Contains(progress, "already running") {
		t.Errorf("got the daemons %v and %q, want %v", pids, progress, want)
	}
	_, err := s.Up(t.Context(), Options{NoNodes: true, Port: status.Options.Port - 1}, io.Discard)
	wantError(t, err, "already running with other options (--no-nodes --port")
}

func TestUpAndDownAfterACrash(t *testing.T) {
	s := newSandbox(t)
	up(t, s)
	kill(t, s)
	wantState(t, s, Crashed)
	_, err := s.Env()
	wantError(t, err, "no sandbox is running")
	if _, progress := up(t, s); !strings.Contains(progress, "left behind") {
		t.Errorf("up did not mention the crash: %q", progress)
	}

	kill(t, s)
	// The PID now belongs to a process that is no daemon: this one.
	check(t, s.runDir().writeRecord(record{PID: os.Getpid(), PIDNamespace: pidNamespace()}))
	check(t, s.runDir().killDaemon())
	check(t, s.Down(t.Context(), io.Discard))
	wantFiles(t, s.Home)
}

func TestFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	s := newSandbox(t)
	taken, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer taken.Close()
	_, err = s.Up(t.Context(), Options{NoNodes: true, Port: taken.Addr().(*net.TCPAddr).AddrPort().Port()}, io.Discard)
	wantError(t, err, "choose another --port")
	wantFiles(t, s.Home)
}

func TestResourcesNeedTheSecret(t *testing.T) {
	status, _ := up(t, newSandbox(t))
	_, err := record{URL: status.URL, Secret: "wrong"}.resources(t.Context())
	wantError(t, err, http.StatusText(http.StatusForbidden))
}
