package sandbox

import (
	"bytes"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/api"
)

const (
	resourcesPath  = "/sandbox/resources"
	faultsPath     = "/sandbox/faults"
	secretHeader   = "X-Sandbox-Secret"
	controlTimeout = 5 * time.Second
	maxControlBody = 64 << 10
)

// withControl serves, beside the cloud, the routes that only the sandbox's own commands use. No fault hits them.
func withControl(cloud *api.Cloud, secret string) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", cloud)
	handle := func(pattern string, answer func(body io.Reader) (any, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get(secretHeader)), []byte(secret)) != 1 {
				http.Error(w, "use `kcl sandbox`", http.StatusForbidden)
				return
			}
			reply, err := answer(http.MaxBytesReader(w, r.Body, maxControlBody))
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(reply) // A client that has gone needs no answer.
		})
	}
	handle("GET "+resourcesPath, func(io.Reader) (any, error) { return cloud.Resources(), nil })
	handle("GET "+faultsPath, func(io.Reader) (any, error) { return cloud.Faults(), nil })
	handle("DELETE "+faultsPath, func(io.Reader) (any, error) {
		defer cloud.ClearFaults()
		return cloud.Faults(), nil
	})
	handle("POST "+faultsPath, func(body io.Reader) (any, error) {
		var fault api.Fault
		err := json.NewDecoder(body).Decode(&fault)
		if err == nil {
			err = cloud.Inject(fault)
		}
		return cloud.Faults(), err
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

func (r record) resources(ctx context.Context) (resources []api.Resource, err error) {
	err = r.call(ctx, http.MethodGet, resourcesPath, nil, &resources)
	return resources, err
}

// call asks the daemon. What the daemon refuses comes back as an OptionsError.
func (r record) call(ctx context.Context, method, path string, body, reply any) error {
	err := r.exchange(ctx, method, path, body, reply)
	if err == nil || errors.As(err, new(OptionsError)) {
		return err
	}
	return fmt.Errorf("the sandbox is running, but does not answer here: %w; "+
		"use the network namespace that it was started in, or run `kcl sandbox down`", err)
}

func (r record) exchange(ctx context.Context, method, path string, body, reply any) error {
	payload, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, r.URL+path, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	request.Header.Set(secretHeader, r.Secret)
	response, err := r.client().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return json.NewDecoder(response.Body).Decode(reply)
	case http.StatusBadRequest:
		if reason, err := io.ReadAll(io.LimitReader(response.Body, maxControlBody)); err == nil && method == http.MethodPost {
			return OptionsError{errors.New(strings.TrimSpace(string(reason)))}
		}
	}
	return fmt.Errorf("%s answered %s", r.URL, response.Status)
}

func (r record) client() *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(r.CA))
	trust := &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return &http.Client{Timeout: controlTimeout, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: trust}}
}
