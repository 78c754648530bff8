package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
)

const (
	// itemLimit bounds the transfer of one file or image, so that a very slow one ends too.
	itemLimit = time.Hour
	maxTries  = 3
)

// The ways in which a saved item can have been verified.
const (
	ByPin       = "pin"
	ByChecksums = "checksum file"
	ByDigest    = "digest"
	ByNothing   = "none"
)

// Options says where content comes from. Its zero value means the publishers.
type Options struct {
	// FromFiles and FromRegistry are the addresses of another mirror.
	FromFiles, FromRegistry string
	Transport               download.Transport
	Progress                download.Progress
}

// Item is a file or an image in the directory.
type Item struct {
	// Name is a file's path, or an image's name.
	Name       string `json:"name"`
	Component  string `json:"component,omitempty"`
	Digest     string `json:"digest"`
	Size       int64  `json:"size"`
	VerifiedBy string `json:"heldTo"`
	// Transferred is false for an item that was already there and intact.
	Transferred bool `json:"transferred"`
}

// Result lists the items of a list that the directory holds.
type Result struct {
	Dir      string   `json:"folder"`
	Files    []Item   `json:"files"`
	Images   []Item   `json:"images"`
	Warnings []string `json:"warnings,omitempty"`
}

type fetcher struct {
	Options
	store  store
	list   List
	source registry
	// sums is the content of sumsFile, by path.
	sums   map[string]string
	result Result
}

// Fetch downloads the items of the list that dir lacks. It removes nothing, so one directory can
// serve several cluster files.
func Fetch(ctx context.Context, list List, dir string, o Options) (Result, error) {
	f := &fetcher{Options: o, store: store(dir), list: list, result: Result{Dir: dir, Files: []Item{}, Images: []Item{}}}
	if err := f.checkSources(); err != nil {
		return f.result, err
	}
	release, err := f.store.claim()
	if err != nil {
		return f.result, err
	}
	defer release()
	if f.sums, err = f.store.readSums(); err != nil {
		return f.result, err
	}
	var jobs []job
	for _, file := range list.Files {
		switch source, ok := f.sourceOf(file); {
		case ok && !file.IsChecksums:
			jobs = append(jobs, job{source.String(), func(ctx context.Context) error { return f.file(ctx, file, source) }})
		case file.Checksums != "":
			jobs = append(jobs, job{file.Name, func(ctx context.Context) error { return f.checksumsAlone(ctx, file) }})
		}
	}
	for _, image := range list.Images {
		jobs = append(jobs, job{f.source.locate(image.Source), func(ctx context.Context) error { return f.image(ctx, image) }})
	}
	err = runAll(ctx, jobs)
	return f.result, err
}

func (f *fetcher) checkSources() (err error) {
	if f.FromFiles != "" {
		if _, err := download.ParseSource(f.FromFiles); err != nil || !download.IsURL(f.FromFiles) || strings.ContainsAny(f.FromFiles, "?#") {
			return failure.New(failure.BadInput, "--from-files is not an HTTP or HTTPS address with no query").WithFix("Write a URL like https://mirror.example.org/files.")
		}
	}
	f.source, err = newRegistry("--from-registry", f.FromRegistry, f.Transport)
	return err
}

func (f *fetcher) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(f.result.Warnings, warning) {
		f.result.Warnings = append(f.result.Warnings, warning)
	}
}

// job moves one file or image.
type job struct {
	name string
	run  func(context.Context) error
}

// runAll continues after a server has refused an item, so that one item does not block the others.
// It stops at a network or disk error, which would only repeat itself.
func runAll(ctx context.Context, jobs []job) error {
	var failed []error
	for _, j := range jobs {
		err := j.try(ctx)
		if ctx.Err() != nil {
			return fmt.Errorf("%s: %w", j.name, ctx.Err())
		} else if err == nil {
			continue
		}
		if failed = append(failed, fmt.Errorf("%s: %w", j.name, err)); !failure.Is(err, failure.Refused) {
			break
		}
	}
	if failed == nil {
		return nil
	}
	return failure.New(failure.Failed, "%w", errors.Join(failed...))
}

func (j job) try(ctx context.Context) error {
	slow := failure.New(failure.Failed, "it did not finish within %s", itemLimit).WithFix("Use a faster link, then run the same command again.")
	ctx, cancel := context.WithTimeoutCause(ctx, itemLimit, slow)
	defer cancel()
	err := j.run(ctx)
	for failures := 1; failures < maxTries && failure.Is(err, failure.Transient); failures++ {
		if (backoff.Policy{First: time.Second, Max: 2 * time.Second}).Wait(ctx, failures) != nil {
			return context.Cause(ctx)
		}
		err = j.run(ctx)
	}
	return err
}

func refuse(fix, format string, args ...any) *failure.Error {
	return failure.New(failure.Refused, format, args...).WithFix("%s", fix)
}
