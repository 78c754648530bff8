package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// counted is a part that writes its recipe to a file and counts its builds.
type counted struct {
	*Part
	builds atomic.Int32
}

func newCounted(name, recipe string, needs ...*Part) *counted {
	c := &counted{}
	c.Part = &Part{Name: name, Title: name, Recipe: []string{recipe}, Needs: needs, Build: func(_ context.Context, job *Job) error {
		c.builds.Add(1)
		for _, need := range needs {
			if _, err := os.Stat(filepath.Join(job.Dir(need), "file")); err != nil {
				return err
			}
		}
		return os.WriteFile(filepath.Join(job.Out, "file"), []byte(recipe), 0o644)
	}}
	return c
}

func mustBuild(t *testing.T, s Store, parts ...*Part) {
	t.Helper()
	if err := s.Build(t.Context(), nil, parts...); err != nil {
		t.Fatal(err)
	}
}

func wantBuilds(t *testing.T, want int32, parts ...*counted) {
	t.Helper()
	for _, p := range parts {
		if got := p.builds.Load(); got != want {
			t.Errorf("%s was built %d times, want %d", p.Name, got, want)
		}
	}
}

func wantText(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%q is not in:\n%v", want, got)
		}
	}
}

func TestCachedPartNeedsNothingAndSaysNothing(t *testing.T) {
	s, a := Store(t.TempDir()), newCounted("a", "1")
	mustBuild(t, s, a.Part)

	a.Tools, a.NeedsRoot = []Tool{{Name: "no-such-program"}}, true
	var out bytes.Buffer
	if err := s.Build(t.Context(), &out, a.Part); err != nil || out.Len() > 0 {
		t.Errorf("got the error %v and the output %q", err, &out)
	}
	wantBuilds(t, 1, a)
}

func TestChangedRecipeRebuildsOnlyItsPartAndDependents(t *testing.T) {
	s := Store(t.TempDir())
	base, other := newCounted("base", "1"), newCounted("other", "1")
	top := newCounted("top", "1", base.Part)
	mustBuild(t, s, top.Part, other.Part)
	old := s.Dir(top.Part)

	base.Recipe = []string{"2"}
	mustBuild(t, s, top.Part, other.Part)
	wantBuilds(t, 2, base, top)
	wantBuilds(t, 1, other)
	if _, err := os.Stat(old); err != nil {
		t.Errorf("the old build, which a sandbox may be using, is gone: %v", err)
	}
}

func TestDeletedNeedRebuildsItsDependents(t *testing.T) {
	s, key := Store(t.TempDir()), newCounted("key", "1")
	signed := newCounted("signed", "1", key.Part)
	mustBuild(t, s, signed.Part)
	if err := os.RemoveAll(s.entry(key.Part)); err != nil {
		t.Fatal(err)
	}
	mustBuild(t, s, signed.Part)
	wantBuilds(t, 2, key, signed)
}

func TestInterruptedBuildResumes(t *testing.T) {
	s, base := Store(t.TempDir()), newCounted("base", "1")
	top := newCounted("top", "1", base.Part)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	halfway := *top.Part
	halfway.Build = func(ctx context.Context, job *Job) error {
		interrupt()
		return errors.Join(os.WriteFile(filepath.Join(job.Out, "half"), nil, 0o644), ctx.Err())
	}
	if err := s.Build(ctx, nil, &halfway); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancellation", err)
	}
	killed := s.entry(top.Part) + ".draft-killed"
	if err := os.Mkdir(killed, 0o755); err != nil {
		t.Fatal(err)
	}

	mustBuild(t, s, top.Part)
	wantBuilds(t, 1, base, top)
	for _, leftover := range []string{killed, filepath.Join(s.Dir(top.Part), "half")} {
		if _, err := os.Stat(leftover); err == nil {
			t.Errorf("%s was left behind", leftover)
		}
	}
}

func TestConcurrentCallersBuildOnce(t *testing.T) {
	s, a := Store(t.TempDir()), newCounted("a", "1")
	build := a.Build
	a.Build = func(ctx context.Context, job *Job) error {
		time.Sleep(100 * time.Millisecond) // lets the others reach the lock
		return build(ctx, job)
	}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if err := s.Build(t.Context(), nil, a.Part); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	wantBuilds(t, 1, a)
}

func TestFailureShowsTheEndOfTheLog(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs sh")
	}
	broken := &Part{Name: "broken", Title: "the broken part", Build: func(ctx context.Context, job *Job) error {
		return job.Run(ctx, Command{Args: []string{"sh", "-c", "seq -f line%g 100 >&2; exit 3"}})
	}}
	top := newCounted("top", "1", broken)
	err := Store(t.TempDir()).Build(t.Context(), nil, top.Part)
	wantText(t, err, "cannot build the broken part", "exit status 3", "line100", ".log")
	if strings.Contains(fmt.Sprint(err), "line50") {
		t.Errorf("the whole log is shown:\n%v", err)
	}
	wantBuilds(t, 0, top)
}

func TestMissingToolsAreNamedTogether(t *testing.T) {
	a, b := newCounted("a", "1"), newCounted("b", "1")
	a.Tools = []Tool{{Name: "no-such-a", Package: "pkg-a"}}
	b.Tools = []Tool{a.Tools[0], {Name: "/no/such/b", Package: "pkg-b"}, {Name: "no-such-c", Source: "C from its site"}}
	err := Store(t.TempDir()).Build(t.Context(), nil, a.Part, b.Part)
	wantText(t, err, "no-such-a, /no/such/b, no-such-c", "apt-get install pkg-a pkg-b", "install C from its site")
	wantBuilds(t, 0, a, b)
}

func TestStuckPartIsReportedAndTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := &Part{Name: "stuck", Title: "stuck", Build: func(ctx context.Context, _ *Job) error {
			<-ctx.Done()
			return ctx.Err()
		}}
		var out bytes.Buffer
		err := Store(t.TempDir()).Build(t.Context(), &out, stuck, newCounted("quick", "1").Part)
		wantText(t, err, "cannot build stuck: it took too long")
		wantText(t, &out, "Building stuck\n", "Built quick (0s)\n", "Still building stuck (10s)\nStill building stuck (20s)\n")
	})
}
