package hostcontract

import (
	"io"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/node"
)

func (h host) put(files ...bootstrap.File) {
	h.t.Helper()
	h.must(h.Files.Put(h.t.Context(), files...))
}

func (h host) has(path string) bool {
	h.t.Helper()
	has, err := h.Files.Has(h.t.Context(), path)
	h.must(err)
	return has
}

// stale returns the paths of those files that the node does not have exactly as they are given.
func (h host) stale(files ...bootstrap.File) (paths []string) {
	h.t.Helper()
	stale, err := h.Files.Stale(h.t.Context(), bootstrap.Config{Files: files})
	h.must(err)
	for _, f := range stale {
		paths = append(paths, f.Path)
	}
	return paths
}

func staleFilesAreFound(h host) {
	// A real node gets a file of this size in another way than a small one.
	large := bootstrap.Secret(dir+"/stale/large", strings.Repeat("0123456789", 10_000))
	empty, odd := bootstrap.Text(dir+"/stale/empty", ""), bootstrap.Text(dir+"/stale/it's odd", "$(id)\r\n\x00")
	h.put(large, empty, odd)
	if stale := h.stale(large, empty, odd); stale != nil {
		h.t.Errorf("just after they were written, %q are stale", stale)
	}
	large.Mode, odd.Content = 0o644, "other"
	absent := bootstrap.Text(dir+"/stale/absent", "")
	if stale := h.stale(large, empty, odd, absent); len(stale) != 3 || slices.Contains(stale, empty.Path) {
		h.t.Errorf("the stale files are %q, want all but %s", stale, empty.Path)
	}
}

func linksAreFollowed(h host) {
	const target, link = dir + "/links/target", dir + "/links/link"
	h.must(h.Files.PutAndRun(h.t.Context(), []bootstrap.File{bootstrap.Text(target, "text")}, "ln", "-sf", target, link))
	if same, err := h.Files.Same(h.t.Context(), target, link); !same {
		h.t.Errorf("the link differs from its target (%v)", err)
	}
	if h.has(dir + "/links") {
		h.t.Error("a directory counts as a file")
	}
	if h.sudo("rm", "-f", target); h.has(link) {
		h.t.Error("a dangling link counts as a file")
	}
}

func secretsNeedRoot(h host) {
	public, secret := bootstrap.Text(dir+"/modes/public", "public"), bootstrap.Secret(dir+"/modes/secret", "secret")
	h.put(public, secret)
	out, err := h.Run(h.t.Context(), "cat", public.Path, secret.Path)
	if h.wantError(err, "cat exited with status 1"); out != public.Content {
		h.t.Errorf("the login user has read %q", out)
	}
	if out := h.sudo("cat", secret.Path); out != secret.Content {
		h.t.Errorf("root has read %q", out)
	}
}

func uploadsAreWhole(h host) {
	ctx, file := h.t.Context(), bootstrap.Secret(dir+"/upload", "whole")
	size := int64(len(file.Content))
	if h.wantError(h.Files.Upload(ctx, file.Path, size, strings.NewReader("who")), "status 1"); h.has(file.Path) {
		h.t.Error("an upload that was cut short has left a file")
	}
	if h.must(h.Files.Upload(ctx, file.Path, size, strings.NewReader(file.Content))); h.stale(file) != nil {
		h.t.Error("the uploaded file has another content or mode")
	}
	var downloaded strings.Builder
	err := h.Files.Download(ctx, file.Path, func(r io.Reader) error {
		_, err := io.Copy(&downloaded, r)
		return err
	})
	if err != nil || downloaded.String() != file.Content {
		h.t.Errorf("the download gave %q and %v", downloaded.String(), err)
	}
}

func restartIsRolledBack(h host) {
	old := bootstrap.Secret(dir+"/restart/changed", "old")
	next := []bootstrap.File{bootstrap.Text(old.Path, "new"), bootstrap.Text(dir+"/restart/added", "new")}
	h.put(old)
	// The second try must keep the copies of the first.
	for range 2 {
		h.must(h.Restart.Begin(h.t.Context(), next, nil))
		h.put(next...)
	}
	if !h.has(node.RestartMarker) {
		h.t.Error("the restart has no marker")
	}
	h.converge(h.Restart.Undone())
	if stale, added, marker := h.stale(old), h.has(next[1].Path), h.has(node.RestartMarker); stale != nil || added || marker {
		h.t.Errorf("after the rollback, %q are stale; the added file is left: %t; the marker is left: %t", stale, added, marker)
	}
}
