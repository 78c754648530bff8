package kubernetes

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/sandbox/content/cache"
)

const releaseSite = "https://dl.k8s.io"

// SitePath returns where a binary is found on the official release site.
func SitePath(version, binary string) string {
	return "release/v" + version + "/bin/linux/" + runtime.GOARCH + "/" + binary
}

func fromReleaseSite(ctx context.Context, site, version string, job *cache.Job) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, name := range allBinaries() {
		url := site + "/" + SitePath(version, name)
		fmt.Fprintln(job.Log, "GET", url)
		group.Go(func() error { return downloadVerified(ctx, url, filepath.Join(job.Out, name)) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%w; if %s is out of reach, put micromamba on PATH to use conda-forge instead", err, site)
	}
	return nil
}

func downloadVerified(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := get(ctx, url+".sha256", &published); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(get(ctx, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	got, want := hex.EncodeToString(hash.Sum(nil)), strings.TrimSpace(published.String())
	if got != want {
		return fmt.Errorf("%s has the checksum %s, but %.64q is published", url, got, want)
	}
	return nil
}

func get(ctx context.Context, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return fmt.Errorf("downloading %s: %w", url, err)
	}
	return nil
}
