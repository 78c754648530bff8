package mirror

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
)

const (
	maxFileSize = 2 << 30
	checkSource = "Check the versions under `components`, and that the source has them. Then run the same command again."
)

// sourceOf is false for a file that has no place on a mirror, or no known origin.
func (f *fetcher) sourceOf(file File) (download.Source, bool) {
	address := file.URL
	if f.FromFiles != "" {
		address = strings.TrimRight(f.FromFiles, "/") + (&url.URL{Path: "/" + file.Path}).EscapedPath()
	}
	source, err := download.ParseSource(address)
	return source, err == nil && address != "" && file.Path != ""
}

// file saves a release, and then its checksum file once the release has matched it.
func (f *fetcher) file(ctx context.Context, file File, source download.Source) (err error) {
	item := Item{Name: file.Path, Component: file.Component, VerifiedBy: ByNothing}
	var have, want, checksums string
	have, item.Size = f.store.hash(ctx, FilesDir+"/"+file.Path)
	switch {
	case file.SHA256 != "":
		item.VerifiedBy, want = ByPin, file.SHA256
	case file.Checksums != "":
		item.VerifiedBy = ByChecksums
		if checksums, want, err = f.published(ctx, file, have); err != nil {
			return err
		}
	case have == f.sums[file.Path]:
		want = have
	}
	if item.Transferred = have == "" || have != want; item.Transferred {
		if have, item.Size, err = f.download(ctx, file, source, want); err != nil {
			return err
		}
	}
	f.sums[file.Path], item.Digest = have, "sha256:"+have
	f.result.Files = append(f.result.Files, item)
	if item.VerifiedBy == ByNothing {
		f.warn("%s has no published checksum, so only HTTPS protects it. To pin what was fetched, set components.%s.sha256: %s", path.Base(file.Path), file.Component, have)
	}
	return f.record(file, checksums)
}

// checksumsAlone saves only the checksum file of a release that has its own URL. Nodes still ask the mirror for that checksum.
func (f *fetcher) checksumsAlone(ctx context.Context, file File) error {
	_, listed := f.savedChecksums(file)
	checksums, _, err := f.published(ctx, file, listed)
	if err != nil {
		return err
	}
	return f.record(file, checksums)
}

func (f *fetcher) record(file File, checksums string) error {
	if checksums != "" {
		if err := f.store.write(FilesDir+"/"+file.Checksums, checksums); err != nil {
			return err
		}
		f.sums[file.Checksums] = hashOf(checksums)
	}
	return f.store.writeSums(f.sums)
}

// savedChecksums returns nothing unless the release's checksum file is saved and intact.
func (f *fetcher) savedChecksums(file File) (text, listed string) {
	saved, _ := f.store.read(FilesDir + "/" + file.Checksums) // What cannot be read is fetched.
	sum, err := download.ParseChecksums(string(saved), file.Name)
	if err != nil || hashOf(string(saved)) != f.sums[file.Checksums] {
		return "", ""
	}
	return string(saved), sum.Value
}

func hashOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// published returns a release's checksum file, and the hash that it lists. The saved
// checksum file is used only if it agrees with the saved release.
func (f *fetcher) published(ctx context.Context, file File, have string) (text, want string, err error) {
	if text, want = f.savedChecksums(file); want != "" && want == have {
		return text, want, nil
	}
	source, _ := f.sourceOf(f.list.Files[slices.IndexFunc(f.list.Files, func(other File) bool { return other.Path == file.Checksums })])
	if text, want, err = f.readChecksums(ctx, source, file.Name); err != nil {
		return "", "", inSource(fmt.Errorf("its checksum file %s: %w", source.FileName(), err))
	}
	if source.IsPlainHTTP() {
		f.warn("Checksum files came over plain HTTP, so they protect against corruption but not against tampering.")
	}
	return text, want, nil
}

func (f *fetcher) readChecksums(ctx context.Context, source download.Source, name string) (text, want string, err error) {
	stream, err := source.Open(ctx, f.Transport, source.IsPlainHTTP())
	if err != nil {
		return "", "", err
	}
	defer stream.Close()
	if text, err = download.ReadChecksums(stream); err != nil {
		return "", "", err
	}
	sum, err := download.ParseChecksums(text, name)
	if err == nil && sum.Algorithm != "sha256" {
		err = refuse(checkSource, "it gives a %s, and nodes check a sha256", sum.Algorithm)
	}
	return text, sum.Value, err
}

// download verifies the file against want, unless that is empty.
func (f *fetcher) download(ctx context.Context, file File, source download.Source, want string) (got string, size int64, err error) {
	if want == "" && source.IsPlainHTTP() {
		return "", 0, refuse("Use https, or set components."+file.Component+".sha256.", "it is plain HTTP, and there is no checksum to verify it with")
	}
	stream, err := source.Open(ctx, f.Transport, want != "")
	if err != nil {
		return "", 0, inSource(err)
	}
	defer stream.Close()
	content := bufio.NewReader(f.Progress.Watch(path.Base(file.Path), io.LimitReader(stream, maxFileSize+1), stream.Size))
	head, err := content.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", 0, err
	}
	isText := strings.HasPrefix(http.DetectContentType(head), "text/")
	err = f.store.save(FilesDir+"/"+file.Path, content, func(sum string, length int64) error {
		switch got, size = sum, length; {
		case size > maxFileSize:
			return refuse(checkSource, "it is larger than the limit of 2 GiB")
		case got != want && isText:
			return refuse("Check that the source needs no login in a browser, and that no proxy answers in its place.", "it is a page of text (%d bytes), not a release", size)
		case got != want && want != "":
			return refuse(mismatchFix(file), "its checksum is wrong: it has the sha256 %s, and %s was expected", got, want)
		}
		return nil
	})
	return got, size, err
}

func mismatchFix(file File) string {
	if file.SHA256 != "" {
		return "Check that components." + file.Component + ".sha256 is of this version and architecture."
	}
	return "Run the same command again. If that changes nothing, the source's copy is damaged or has been tampered with."
}

// inSource replaces advice that suits only an address which the user has typed.
func inSource(err error) error {
	switch {
	case isUntrusted(err):
		return untrusted(err)
	case !failure.Is(err, failure.Refused) && !failure.Is(err, failure.BadInput):
		return err
	}
	return refuse(checkSource, "%w", err)
}

func (f store) readSums() (map[string]string, error) {
	text, err := f.read(sumsFile)
	sums := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if sum, name, ok := strings.Cut(strings.TrimSpace(line), "  "+FilesDir+"/"); ok {
			sums[name] = sum
		}
	}
	return sums, err
}

func (f store) writeSums(sums map[string]string) error {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		fmt.Fprintf(&text, "%s  %s/%s\n", sums[name], FilesDir, name)
	}
	return f.write(sumsFile, text.String())
}
