package node

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strconv"

	"example.com/kcl/internal/failure"
)

// Download gives a file that only root may read to use, as a stream. An error in the transfer is one of the stream's.
func (fs Files) Download(ctx context.Context, path string, use func(io.Reader) error) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(failure.Guarded(func() error {
			return fs.node.host.Exec(ctx, asRoot("cat", "--", path), nil, writer)
		})())
	}()
	content := bufio.NewReader(reader)
	// A file that cannot be opened is no fault of its content.
	if _, err := content.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return use(content)
}

// Upload streams a file that only root may read. It appears whole or not at all.
func (fs Files) Upload(ctx context.Context, path string, size int64, content io.Reader) error {
	const receive = `umask 077 && mkdir -p "${0%/*}" && rm -f "$0".part-* && part=$0.part-$$ && cat >"$part" && [ "$(stat -c %s "$part")" = "$1" ] &&
		mv -f "$part" "$0" || { rm -f "$part"; exit 1; }`
	return fs.node.host.Exec(ctx, asRoot("sh", "-c", receive, path, strconv.FormatInt(size, 10)), content, io.Discard)
}
