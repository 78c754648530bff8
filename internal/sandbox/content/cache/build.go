package cache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

const (
	// partTimeout is far above what the slowest part takes on a busy machine.
	partTimeout = 3 * time.Hour
	lockPoll    = 200 * time.Millisecond
	tailLines   = 20
)

// Build builds whatever is missing of parts, each as soon as its needs are
// met, and reports to out, which may be nil. The first failure stops the
// rest; what had finished is kept for the next call.
func (s Store) Build(ctx context.Context, out io.Writer, parts ...*Part) error {
	missing := s.missing(parts)
	if len(missing) == 0 {
		return nil
	}
	if err := checkHost(missing); err != nil {
		return err
	}
	if err := os.MkdirAll(string(s), 0o755); err != nil {
		return fmt.Errorf("cannot create the sandbox's cache: %w; choose a directory that you can write to", err)
	}
	report := startProgress(out)
	defer report.stop()

	built := map[*Part]chan struct{}{}
	for _, p := range missing {
		built[p] = make(chan struct{})
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range missing {
		group.Go(func() error {
			if err := awaitNeeds(ctx, p, built); err != nil {
				return err
			}
			if err := s.buildOnce(ctx, p, report); err != nil {
				return err
			}
			close(built[p])
			return nil
		})
	}
	return group.Wait()
}

func awaitNeeds(ctx context.Context, p *Part, built map[*Part]chan struct{}) error {
	for _, need := range p.Needs {
		if done, building := built[need]; building {
			select {
			case <-done:
			case <-ctx.Done():
				return interrupted(need, ctx.Err())
			}
		}
	}
	return nil
}

// buildOnce builds p, unless another process gets there first.
func (s Store) buildOnce(ctx context.Context, p *Part, report *progress) error {
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	report.begin(p)
	defer report.forget(p)

	entry := s.entry(p)
	lock := flock.New(entry + ".lock")
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		report.printf("Waiting for another kcl process that is building %s", p.Title)
		_, err = lock.TryLockContext(ctx, lockPoll)
	}
	if err != nil {
		return fmt.Errorf("cannot take %s to build %s: %w; let any other kcl sandbox command end, then try again", lock.Path(), p.Title, err)
	}
	if !s.has(p) {
		if err := s.publish(ctx, p, entry, report); err != nil {
			return explain(ctx, p, err, entry+".log")
		}
	}
	report.finish(p)
	return nil
}

// publish builds p beside entry and renames it into place.
func (s Store) publish(ctx context.Context, p *Part, entry string, report *progress) error {
	// The name is new each time: a killed build's binaries may still be writing.
	draft := entry + ".draft-" + rand.Text()
	removeDrafts(entry)
	defer os.RemoveAll(draft)

	log, err := os.Create(entry + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	job := &Job{Out: filepath.Join(draft, outDir), Scratch: filepath.Join(draft, "scratch"), Log: log, store: s, report: report}
	if err := errors.Join(os.MkdirAll(job.Out, 0o755), os.MkdirAll(job.Scratch, 0o755)); err != nil {
		return err
	}
	if err := p.Build(ctx, job); err != nil {
		return err
	}
	stamp := os.WriteFile(filepath.Join(draft, stampFile), []byte(rand.Text()), 0o644)
	// An entry without a stamp is what a power cut or a partial delete left.
	if err := errors.Join(stamp, os.RemoveAll(job.Scratch), os.RemoveAll(entry)); err != nil {
		return err
	}
	return os.Rename(draft, entry)
}

// removeDrafts frees the space of killed builds. One that stays does no harm.
func removeDrafts(entry string) {
	store, name := filepath.Split(entry)
	files, _ := os.ReadDir(store)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), name+".draft-") {
			_ = os.RemoveAll(filepath.Join(store, file.Name()))
		}
	}
}

func interrupted(p *Part, cause error) error {
	return fmt.Errorf("stopped while building %s: %w; run the command again to continue", p.Title, cause)
}

func explain(ctx context.Context, p *Part, err error, logPath string) error {
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return interrupted(p, ctx.Err())
	case ctx.Err() != nil:
		err = fmt.Errorf("it took too long: %w", ctx.Err())
	}
	return fmt.Errorf("cannot build %s: %w\n%sFix the cause and run the command again; finished parts are kept",
		p.Title, err, logTail(logPath))
}

func logTail(path string) string {
	text, err := os.ReadFile(path)
	if err != nil || len(text) == 0 {
		return ""
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	lines = lines[max(0, len(lines)-tailLines):]
	return fmt.Sprintf("The end of %s:\n    %s\n", path, strings.Join(lines, "\n    "))
}
