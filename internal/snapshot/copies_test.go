package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/vault"
)

func testKeys(t *testing.T, secret string) Keys {
	t.Helper()
	keys, err := DeriveKeys(secret)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func sealed(t *testing.T, keys Keys, name string, plain []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	err := keys.seal(&out, name, func(w io.Writer) error {
		_, err := w.Write(plain)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func opened(keys Keys, name string, content []byte) (plain []byte, err error) {
	err = keys.open(bytes.NewReader(content), int64(len(content)), "node-1", name, func(r io.Reader) (err error) {
		plain, err = io.ReadAll(r)
		return err
	})
	return plain, err
}

// day names a snapshot of that day of January.
func day(n int, kind string) string { return fmt.Sprintf("202601%02dT000000Z-%s", n, kind) }

func TestOnlyAnUnalteredCopyOpensUnderItsOwnName(t *testing.T) {
	keys, name, secret := testKeys(t, "ours"), day(1, "timer"), []byte("every Secret of the cluster")
	content := sealed(t, keys, name, secret)
	if plain, err := opened(keys, name, content); err != nil || !bytes.Equal(plain, secret) || bytes.Contains(content, secret) {
		t.Fatalf("got %q and %v from %q", plain, err, content)
	}
	refused := func(what, name string, content []byte) {
		t.Helper()
		if plain, err := opened(keys, name, content); !failure.Is(err, failure.Refused) || plain != nil {
			t.Errorf("%s gave %q and %v", what, plain, err)
		}
	}
	refused("a copy under a newer name", day(2, "timer"), content)
	refused("a copy sealed with other keys", name, sealed(t, testKeys(t, "theirs"), name, secret))
	refused("a copy that is not sealed", name, nodeArchive(t))
	for i := range content {
		altered := slices.Clone(content)
		altered[i] ^= 1
		refused(fmt.Sprintf("a change in byte %d", i), name, altered)
		refused(fmt.Sprintf("a cut at byte %d", i), name, content[:i])
	}
}

func TestTheLoginIsTheSameEachTimeAndFollowsItsSecret(t *testing.T) {
	first, _ := DeriveLogin("one")
	again, _ := DeriveLogin("one")
	other, _ := DeriveLogin("two")
	if _, err := first.Signer(); err != nil || first != again || first.Public == other.Public {
		t.Errorf("got %v, and the keys %q, %q and %q", err, first.Public, again.Public, other.Public)
	}
}

func TestEssentialSnapshots(t *testing.T) {
	names := []string{day(1, "before-upgrade-v1.33.4"), day(2, "timer"), day(3, "checkpoint"), day(4, "timer"), day(4, "timer"), day(20, "before-restore")}
	for n := 5; n < 15; n++ {
		names = append(names, day(n, "before-repair-v1.34.3"))
	}
	want := []string{day(14, "before-repair-v1.34.3"), day(13, "before-repair-v1.34.3"), day(12, "before-repair-v1.34.3"), day(4, "timer"), names[0]}
	if got := essential(names); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// nodeArchive returns a sound snapshot, as a control-plane node keeps it.
func nodeArchive(t *testing.T) []byte {
	t.Helper()
	pages := make([]byte, 4096)
	sum := sha256.Sum256(pages)
	members := [][2]string{
		{vault.LabelName, string(vault.Label(vault.Backup))},
		{infoName, `{"clusterID":"1","taken":"2026-01-01T00:00:00Z"}`},
		{databaseName, string(pages) + string(sum[:])},
	}
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	archive := tar.NewWriter(zip)
	for _, member := range members {
		must(0, archive.WriteHeader(&tar.Header{Name: member[0], Size: int64(len(member[1])), Mode: 0o600}))
		must(io.WriteString(archive, member[1]))
	}
	must(0, errors.Join(archive.Close(), zip.Close()))
	return out.Bytes()
}

// fakeWorker holds sealed copies in memory.
type fakeWorker struct {
	name       string
	keys       Keys
	copies     map[string][]byte
	down, full bool
}

func (w *fakeWorker) Name() string { return w.name }

func (w *fakeWorker) List(context.Context) (stored []Stored, _ error) {
	if w.down {
		return nil, failure.New(failure.Transient, "no answer")
	}
	for name := range w.copies {
		stored = append(stored, Stored{Name: name})
	}
	return stored, nil
}

func (w *fakeWorker) Read(_ context.Context, s Stored, use func(io.Reader) error) error {
	return w.keys.open(bytes.NewReader(w.copies[s.Name]), int64(len(w.copies[s.Name])), w.name, s.Name, use)
}

func (w *fakeWorker) Store(_ context.Context, name string, _ int64, content io.Reader) (err error) {
	if w.down || w.full {
		return errors.New("it cannot store the copy")
	}
	w.copies[name], err = io.ReadAll(content)
	return err
}

// fakeControlPlane holds snapshots, and sends them to the workers that it can reach.
type fakeControlPlane struct {
	t       *testing.T
	names   []string
	reaches []*fakeWorker
}

func (*fakeControlPlane) Name() string { return "node-0" }

func (c *fakeControlPlane) List(context.Context) (stored []Stored, _ error) {
	for _, name := range c.names {
		stored = append(stored, Stored{Name: name})
	}
	return stored, nil
}

func (c *fakeControlPlane) Read(_ context.Context, _ Stored, use func(io.Reader) error) error {
	return use(bytes.NewReader(nodeArchive(c.t)))
}

func (c *fakeControlPlane) Send(ctx context.Context, name string) (err error) {
	for _, w := range c.reaches {
		err = errors.Join(err, w.Store(ctx, name, 0, bytes.NewReader(sealed(c.t, w.keys, name, nodeArchive(c.t)))))
	}
	return err
}

type replicationTest struct {
	*testing.T
	local Local
}

func newReplicationTest(t *testing.T) replicationTest {
	return replicationTest{t, Local{StateDir: t.TempDir(), Keys: testKeys(t, "ours")}}
}

func (r replicationTest) worker(name string, holds ...string) *fakeWorker {
	w := &fakeWorker{name: name, keys: r.local.Keys, copies: map[string][]byte{}}
	for _, name := range holds {
		w.copies[name] = sealed(r.T, w.keys, name, nodeArchive(r.T))
	}
	return w
}

func (r replicationTest) run(sources []Location, holders ...Holder) Outcome {
	r.Helper()
	outcome, err := Replication{Sources: sources, Holders: holders, Local: r.local}.Run(r.Context())
	if err != nil {
		r.Fatal(err)
	}
	return outcome
}

// holds checks that a location has exactly these snapshots, and that each of them is sound.
func (r replicationTest) holds(location Location, want ...string) {
	r.Helper()
	stored, _ := location.List(r.Context())
	found := map[string]bool{}
	for _, s := range stored {
		found[s.Name] = true
		err := location.Read(r.Context(), s, func(archive io.Reader) error {
			_, err := Read(archive, s.Name, vault.Identities{}, io.Discard)
			return err
		})
		if err != nil {
			r.Errorf("%s/%s: %v", location.Name(), s.Name, err)
		}
	}
	if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, want) {
		r.Errorf("%s has %q, want %q", location.Name(), got, want)
	}
}

func TestTwoHoldersGetTheirCopiesStraightFromTheControlPlane(t *testing.T) {
	r := newReplicationTest(t)
	a, b := r.worker("node-1"), r.worker("node-2")
	names := []string{day(1, "timer"), day(2, "timer"), day(3, "before-upgrade-v1"), day(4, "before-restore")}
	outcome := r.run([]Location{&fakeControlPlane{t, names, []*fakeWorker{a, b}}}, a, b)
	r.holds(a, names[1:3]...)
	r.holds(b, names[1:3]...)
	r.holds(r.local)
	if !slices.Equal(outcome.Locations, []string{"node-1", "node-2"}) || outcome.Problems != nil {
		t.Errorf("got %+v", outcome)
	}
}

func TestTheSafetySnapshotSurvivesTheReplacementOfEveryNode(t *testing.T) {
	r, safety := newReplicationTest(t), day(1, "before-upgrade-v1")
	a, b := r.worker("node-1"), r.worker("node-2")
	r.run([]Location{&fakeControlPlane{t, []string{safety}, []*fakeWorker{a, b}}}, a, b)
	// Both workers go at once, before their successors exist.
	successor := &fakeControlPlane{t: t}
	r.run([]Location{successor, a, b})
	r.holds(r.local, safety)

	c, d := r.worker("node-4"), r.worker("node-5")
	successor.names, successor.reaches = []string{day(2, "checkpoint")}, []*fakeWorker{c, d}
	r.run([]Location{successor}, c, d)
	r.holds(c, safety, day(2, "checkpoint"))
	r.holds(d, safety, day(2, "checkpoint"))
}

func TestAHolderThatIsDownOrFullFailsNothing(t *testing.T) {
	r := newReplicationTest(t)
	down, full := r.worker("node-1"), r.worker("node-2")
	down.down, full.full = true, true
	for n := 1; n <= 2; n++ {
		outcome := r.run([]Location{&fakeControlPlane{t, []string{day(n, "checkpoint")}, []*fakeWorker{down, full}}}, down, full)
		r.holds(r.local, day(n, "checkpoint"))
		if problems := strings.Join(outcome.Problems, "\n"); !strings.Contains(problems, "node-1 did not answer") || !strings.Contains(problems, "node-2 did not store") {
			t.Errorf("got %+v", outcome)
		}
	}
}

func TestForgedCopiesNeitherSpreadNorDisplaceRealOnes(t *testing.T) {
	r := newReplicationTest(t)
	leaving, holder := r.worker("node-1", day(1, "timer"), day(2, "before-upgrade-v1")), r.worker("node-3")
	for n := 10; n < 20; n++ {
		for _, name := range []string{day(n, "timer"), day(n, "before-upgrade-v1")} {
			leaving.copies[name] = leaving.copies[day(1, "timer")]
		}
	}
	r.run([]Location{leaving}, holder)
	r.holds(holder, day(1, "timer"), day(2, "before-upgrade-v1"))
	r.holds(r.local, day(1, "timer"), day(2, "before-upgrade-v1"))
}

func TestADamagedLocalCopyIsFetchedAgain(t *testing.T) {
	r := newReplicationTest(t)
	source := []Location{&fakeControlPlane{t: t, names: []string{day(1, "timer")}}}
	r.run(source)
	if err := os.Truncate(r.local.path(day(1, "timer")), 100); err != nil {
		t.Fatal(err)
	}
	r.run(source)
	r.holds(r.local, day(1, "timer"))
}

func TestReplicationFailsIfTheLastCopyCannotBeKept(t *testing.T) {
	r := newReplicationTest(t)
	if err := os.WriteFile(filepath.Join(r.local.StateDir, "snapshots"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Replication{Sources: []Location{r.worker("node-1", day(1, "timer"))}, Local: r.local}.Run(t.Context())
	if !errors.Is(err, ErrLocalDisk) {
		t.Errorf("got %v", err)
	}
}
