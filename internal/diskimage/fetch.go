package diskimage

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ulikunitz/xz"

	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
)

// MaxSize bounds a download, and the decompressed size of a compressed file.
const MaxSize = 64 << 30

const (
	gzipMagic  = "\x1f\x8b\x08"
	bzip2Magic = "BZh"
	xzMagic    = "\xfd7zXZ\x00"
)

// Options says how to fetch. Its zero value is usable.
type Options struct {
	// Checksum is that of the file as published, before it is unpacked.
	Checksum download.Checksum
	// MBR is KeepMBR, RewriteMBR or empty.
	MBR string
	// TempDir defaults to that of the operating system.
	TempDir  string
	Progress Progress
	// limit overrides MaxSize in tests.
	limit int64
}

type content interface {
	io.ReaderAt
	io.Closer
}

// File is a decompressed image that has passed every check. It must be closed.
type File struct {
	content
	Disk
	// Compression is "gzip", "bzip2", "xz" or empty.
	Compression string
	// Published holds the hashes of the file as it was downloaded, and Hashes those of the decompressed image.
	Published, Hashes Hashes
	// OddMBR is the fault of the published file's MBR, if Options.MBR allowed it.
	OddMBR OddMBR
}

// Fetch downloads or opens an image, verifies its checksum, decompresses it and inspects it.
func Fetch(ctx context.Context, source download.Source, o Options) (*File, error) {
	o.limit = cmp.Or(o.limit, MaxSize)
	f := &File{}
	err := f.obtain(ctx, source, o)
	if err == nil {
		err = f.verify(ctx, o)
	}
	if err != nil {
		if f.content != nil {
			f.Close()
		}
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return f, nil
}

func (f *File) obtain(ctx context.Context, source download.Source, o Options) error {
	if source.IsLocal() {
		file, size, err := source.OpenFile()
		if err != nil {
			return err
		}
		f.content, f.Size = file, size
		f.Published, err = copyAndHash(ctx, io.Discard, o.Progress.Watch("read", io.LimitReader(file, size), size))
		return err
	}
	if source.IsPlainHTTP() && o.Checksum.Value == "" {
		return refuse("Pass --checksum, or use https.", "it is plain HTTP, and there is no checksum to verify it with")
	}
	stream, err := source.Open(ctx, download.Transport{}, o.Checksum.Value != "")
	if err != nil {
		return err
	}
	defer stream.Close()
	if stream.Size > o.limit {
		return tooLarge(o.limit)
	}
	kept, err := newSpool(o.TempDir, o.limit)
	if err != nil {
		return err
	}
	f.Published, err = copyAndHash(ctx, kept, o.Progress.Watch("download", stream, stream.Size))
	f.content, f.Size = kept, kept.size
	return err
}

func (f *File) verify(ctx context.Context, o Options) error {
	head, err := readAt(f, 0, min(f.Size, headSize))
	if err != nil {
		return err
	}
	f.Hashes, f.Compression = f.Published, compressionOf(head)
	if want, got := o.Checksum.Value, f.Published[o.Checksum.Algorithm]; got != want {
		what, fix := "its", "Check that the checksum is of this release, and of the file as published, before unpacking. If so, fetch it again."
		if other, ok := recognize(head); ok && f.Compression == "" && !isQCOW2(head) {
			what, fix = "it is "+other.name+", and its", other.fix
		}
		return refuse(fix, "%s %s checksum is wrong", what, o.Checksum.Algorithm).
			WithEvidence([]string{"expected " + want, fmt.Sprintf("found    %s (%d bytes)", got, f.Size)})
	}
	if f.Compression != "" {
		if err := f.decompress(ctx, o); err != nil {
			return err
		}
	}
	f.Disk, err = Inspect(f, f.Size)
	switch {
	case o.MBR == "" || !errors.As(err, &f.OddMBR):
		return err
	case o.MBR == KeepMBR:
		return nil
	}
	return f.rewriteMBR(ctx, o.Progress)
}

func (f *File) rewriteMBR(ctx context.Context, progress Progress) error {
	rewritten, err := withProtectiveMBR(f.content, f.Disk)
	if err != nil {
		return err
	}
	f.content = rewritten
	if f.Disk, err = Inspect(f, rewritten.size); err != nil {
		return err
	}
	f.Hashes, err = copyAndHash(ctx, io.Discard, progress.Watch("rewrite", io.NewSectionReader(f, 0, f.Size), f.Size))
	return err
}

func compressionOf(head []byte) string {
	for name, magic := range map[string]string{"gzip": gzipMagic, "bzip2": bzip2Magic, "xz": xzMagic} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return name
		}
	}
	return ""
}

// decompress replaces the compressed file with the image in it.
func (f *File) decompress(ctx context.Context, o Options) error {
	kept, err := newSpool(o.TempDir, o.limit)
	if err != nil {
		return err
	}
	packed := f.content
	defer packed.Close()
	image, err := f.decompressor(bufio.NewReader(o.Progress.Watch("unpack", io.NewSectionReader(packed, 0, f.Size), f.Size)))
	if err == nil {
		f.Hashes, err = copyAndHash(ctx, kept, image)
	}
	f.content, f.Size = kept, kept.size
	switch classed := new(failure.Error); {
	case err == nil, ctx.Err() != nil, errors.As(err, &classed):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return refuse(fetchAgain, "it is cut short: its %s data ends early", f.Compression)
	}
	return refuse(fetchAgain, "its %s data does not unpack: %w", f.Compression, err)
}

func (f *File) decompressor(packed io.Reader) (io.Reader, error) {
	switch f.Compression {
	case "gzip":
		return gzip.NewReader(packed)
	case "bzip2":
		return bzip2.NewReader(packed), nil
	}
	if err := checkXZEnd(f, f.Size); err != nil {
		return nil, err
	}
	return xz.NewReader(packed)
}

// checkXZEnd looks for the footer, because the xz reader accepts a file that is truncated between two blocks.
func checkXZEnd(file io.ReaderAt, size int64) error {
	length := min(size, 64<<10)
	tail, err := readAt(file, size-length, length)
	if err == nil && !bytes.HasSuffix(bytes.TrimRight(tail, "\x00"), []byte("YZ")) {
		return io.ErrUnexpectedEOF
	}
	return err
}
