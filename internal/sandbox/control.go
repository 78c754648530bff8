package sandbox

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"example.com/kcl/internal/sandbox/api"
)

const (
	resourcesPath  = "/sandbox/resources"
	secretHeader   = "X-Sandbox-Secret"
	controlTimeout = 5 * time.Second
)

// withControl serves, beside the cloud, the routes that only the sandbox's own commands use.
func withControl(cloud *api.Cloud, secret string) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", cloud)
	mux.HandleFunc("GET "+resourcesPath, func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(secretHeader)), []byte(secret)) != 1 {
			http.Error(w, "use `kcl sandbox resources`", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(cloud.Resources()) // A client that has gone needs no answer.
	})
	return mux
}

// answers reports whether this very daemon serves its APIs where the caller can reach them.
func (r record) answers(ctx context.Context) bool {
	if r.URL == "" {
		return false
	}
	_, err := r.resources(ctx)
	return err == nil
}

func (r record) resources(ctx context.Context) ([]api.Resource, error) {
	var resources []api.Resource
	if err := r.get(ctx, resourcesPath, &resources); err != nil {
		return nil, fmt.Errorf("the sandbox is running, but does not answer here: %w; "+
			"use the network namespace that it was started in, or run `kcl sandbox down`", err)
	}
	return resources, nil
}

func (r record) get(ctx context.Context, path string, reply any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set(secretHeader, r.Secret)
	client := http.Client{Timeout: controlTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", r.URL, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}
