package diagnose

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/removal"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/vault"
)

// The limits of a bundle. If a log is longer, the bundle keeps its end.
const (
	bundleLines    = 20000
	bundleLogBytes = 4 << 20
	bundleRuns     = 20
	collectTimeout = time.Minute
	collectAtOnce  = 8
)

// BundleOptions says where a bundle goes, and what only the caller knows.
type BundleOptions struct {
	// Path is empty for a new name in the current directory.
	Path    string
	Version string
	// Clean makes a line of a log harmless on a terminal.
	Clean func(string) string
}

// Bundled is a bundle that has been written.
type Bundled struct {
	Path string `json:"path"`
	// Missing says what could not be collected, and why.
	Missing []string `json:"missing"`
}

// bundler collects the files of a bundle, and scrubs secrets from them.
type bundler struct {
	cluster *existing.Cluster
	opts    BundleOptions
	archive *vault.Tarball
	scrub   *redact.Scrubber
	fetches errgroup.Group

	missingMu sync.Mutex
	missing   []string
}

// Bundle writes logs and an inventory to one archive, without secrets. What
// cannot be collected is listed in it, and is not an error.
func Bundle(ctx context.Context, c *existing.Cluster, opts BundleOptions) (Bundled, error) {
	now := c.Env.Time().UTC()
	name := "kcl-" + c.Store.Cluster().Name + "-" + now.Format("20060102T150405Z")
	path := cmp.Or(opts.Path, name+".tar.gz")
	archive, err := vault.NewTarball(path, name, now)
	if err != nil {
		return Bundled{}, err
	}
	defer archive.Close()
	// The doctor runs first, because it logs in, and the scrubber must know that login's secrets.
	report, err := Doctor(ctx, c)
	if err != nil {
		return Bundled{}, err
	}
	b := &bundler{cluster: c, opts: opts, archive: archive, missing: []string{}}
	b.scrub, err = c.Scrubber()
	b.noteMissing("the secrets of clouds.yaml, to search the logs for", err)
	b.collect(ctx, report)
	if ctx.Err() != nil {
		return Bundled{}, ctx.Err()
	}
	slices.Sort(b.missing)
	b.addText("missing.txt", strings.Join(b.missing, "\n"))
	return Bundled{Path: path, Missing: b.missing}, archive.Finish()
}

func (b *bundler) collect(ctx context.Context, report doctor.Report) {
	record := b.cluster.Store.Cluster()
	b.addJSON("inventory/doctor.json", report)
	b.addJSON("inventory/cluster.json", secrets.Shareable(*record.Spec))
	b.addJSON("inventory/version.json", map[string]string{"kcl": b.opts.Version})
	b.addRunLogs()

	b.fetches.SetLimit(collectAtOnce)
	b.fetchJSON(ctx, "inventory/status.json", nil, func(ctx context.Context) (any, error) { return status.ReadOverview(ctx, b.cluster) })
	// A cloud or a gateway that is down is waited for once, not for each node.
	project, cloudErr := b.cluster.LogIn(ctx)
	gatewayErr := b.cluster.Clients.OpenGateway(ctx)
	b.fetchJSON(ctx, "inventory/resources.json", cloudErr, func(ctx context.Context) (any, error) {
		found, err := project.ListOwned(ctx, record.Name, removal.ScopeOf(record))
		return found[record.ID], err
	})
	for _, n := range b.cluster.Clients.Nodes {
		b.fetch(ctx, "nodes/"+n.Name+"/journal.log", gatewayErr, func(ctx context.Context, name string) error { return b.addJournal(ctx, name, n) })
		if !n.BareMetal() {
			b.fetch(ctx, "nodes/"+n.Name+"/console.log", cloudErr, func(ctx context.Context, name string) error { return b.addConsole(ctx, name, n) })
		}
	}
	_ = b.fetches.Wait() // The errors are in the list of what is missing.
}

// fetch calls add in the background to add the named file, unless sourceErr says that its source is down.
func (b *bundler) fetch(ctx context.Context, name string, sourceErr error, add func(ctx context.Context, name string) error) {
	if b.noteMissing(name, sourceErr); sourceErr != nil {
		return
	}
	b.fetches.Go(func() error {
		ctx, cancel := context.WithTimeout(ctx, collectTimeout)
		defer cancel()
		b.noteMissing(name, failure.Guarded(func() error { return add(ctx, name) })())
		return nil
	})
}

func (b *bundler) fetchJSON(ctx context.Context, name string, sourceErr error, read func(context.Context) (any, error)) {
	b.fetch(ctx, name, sourceErr, func(ctx context.Context, name string) error {
		value, err := read(ctx)
		if err == nil {
			b.addJSON(name, value)
		}
		return err
	})
}

func (b *bundler) noteMissing(what string, err error) {
	if err == nil {
		return
	}
	b.missingMu.Lock()
	defer b.missingMu.Unlock()
	b.missing = append(b.missing, what+": "+b.scrub.Text(err.Error()))
}

// addJournal keeps what it has read, even if reading the rest fails.
func (b *bundler) addJournal(ctx context.Context, name string, n inventory.Node) error {
	client, err := b.cluster.Clients.Reachable(n)
	if err != nil {
		return err
	}
	var lines []string
	size := 0
	err = client.Journal.Read(ctx, node.Query{Lines: bundleLines}, func(e node.Entry) error {
		line := fmt.Sprintf("%s <%d> %s: %s\n", e.Time.Format("2006-01-02T15:04:05.000Z"), e.Priority, e.Source, strings.TrimRight(e.Message, "\n"))
		lines, size = append(lines, line), size+len(line)
		for size > bundleLogBytes {
			lines, size = lines[1:], size-len(lines[0])
		}
		return nil
	})
	if len(lines) > 0 {
		b.addText(name, strings.Join(lines, ""))
	}
	return err
}

func (b *bundler) addConsole(ctx context.Context, name string, n inventory.Node) error {
	id := n.Record().ServerID
	if id == "" {
		return b.cluster.Clients.NotCreatedYet("server for " + n.Name)
	}
	text, err := b.cluster.Console(ctx, id)
	if err == nil {
		b.addText(name, logEnd(text))
	}
	return err
}

// logEnd cuts between lines, since half of a secret would not be recognised.
func logEnd(text string) string {
	if len(text) > bundleLogBytes {
		_, text, _ = strings.Cut(text[len(text)-bundleLogBytes:], "\n")
	}
	return text
}

func (b *bundler) addRunLogs() {
	paths, err := b.cluster.Store.Files().RunLogs()
	b.noteMissing("runs", err)
	for _, path := range paths[max(len(paths)-bundleRuns, 0):] {
		name := "runs/" + filepath.Base(path)
		data, err := os.ReadFile(path)
		if b.noteMissing(name, err); err != nil {
			continue
		}
		var events []byte
		for line := range strings.Lines(logEnd(string(data))) {
			event, err := b.scrub.JSON(json.RawMessage(line))
			if b.noteMissing("a line of "+name, err); err == nil {
				events = append(append(events, event...), '\n')
			}
		}
		b.archive.Add(name, events)
	}
}

// addText scrubs secrets before it removes control characters, because that could alter a secret.
// It scrubs again if any were removed, because a colour code may have split a secret.
func (b *bundler) addText(name, text string) {
	text = b.scrub.Text(strings.ReplaceAll(text, "\r\n", "\n"))
	var clean strings.Builder
	for line := range strings.Lines(text) {
		clean.WriteString(b.opts.Clean(strings.TrimRight(line, "\r\n")) + "\n")
	}
	if clean.String() != text {
		text = b.scrub.Text(clean.String())
	}
	b.archive.Add(name, []byte(text))
}

func (b *bundler) addJSON(name string, value any) {
	var indented bytes.Buffer
	data, err := b.scrub.JSON(value)
	if err == nil {
		err = json.Indent(&indented, append(data, '\n'), "", "  ")
	}
	if b.noteMissing(name, err); err == nil {
		b.archive.Add(name, indented.Bytes())
	}
}
