package node

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/failure"
)

const (
	// fileVanished is the exit status of sync.sh's describe when a file is removed while it is being read.
	fileVanished = 75
	// largestInScript is small because bash reads a script from a pipe byte by byte.
	largestInScript = 64 << 10
)

func (h *sshHost) Stat(ctx context.Context, paths []string) ([]Checksum, error) {
	out, err := runScript(ctx, h, syncScript+"describe "+Quote(paths...)+"\n")
	if exit := new(ExitError); errors.As(err, &exit) && exit.Status == fileVanished {
		return nil, failure.New(failure.Transient, "read files on %s: %w", h.Name, err)
	}
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSpace(out), "\n")
	if len(paths) > 0 && len(lines) != len(paths) {
		return nil, fmt.Errorf("%s described %d of %d files", h.Name, len(lines), len(paths))
	}
	sums := make([]Checksum, len(paths))
	for i := range sums {
		if lines[i] == "absent" {
			continue
		}
		if _, err := fmt.Sscanf(lines[i], "%o %s", &sums[i].Mode, &sums[i].SHA256); err != nil {
			return nil, fmt.Errorf("%s described %s as %q: %w", h.Name, paths[i], lines[i], err)
		}
	}
	return sums, nil
}

func (h *sshHost) Write(ctx context.Context, files []bootstrap.File, then string) error {
	var script strings.Builder
	for _, f := range files {
		if len(f.Content) <= largestInScript {
			script.WriteString(put(f))
		} else if temp, err := h.upload(ctx, f); err == nil {
			script.WriteString(Quote("adopt", f.Path, mode(f), temp) + "\n")
		} else {
			return err
		}
	}
	_, err := runScript(ctx, h, braced(script.String()+then))
	return err
}

// upload streams a file to a temporary path next to its own. A retry uses the same path.
func (h *sshHost) upload(ctx context.Context, f bootstrap.File) (string, error) {
	const receive = `umask 022 && mkdir -p "${0%/*}/" && rm -f "$0" && umask 077 && set -C && cat >"$0" && [ "$(stat -c %s "$0")" = "$1" ] || { rm -f "$0"; exit 1; }`
	temp := path.Join(path.Dir(f.Path), ".kcl-"+pathID(f))
	return temp, h.Exec(ctx, asRoot("sh", "-c", receive, temp, strconv.Itoa(len(f.Content))), strings.NewReader(f.Content), io.Discard)
}

// put is the call of sync.sh that writes a file.
func put(f bootstrap.File) string {
	return Quote("put", f.Path, mode(f), base64.StdEncoding.EncodeToString([]byte(f.Content))) + "\n"
}

func mode(f bootstrap.File) string { return fmt.Sprintf("%o", uint32(f.Mode)) }

// braced appends calls to sync.sh. They are in braces, so a stream that is cut short is a syntax error and runs none of them.
func braced(calls string) string { return syncScript + "{\n:\n" + calls + "}\n" }
