// Package swift emulates as much of Swift as backups need: containers, whole objects, and temporary URLs.
// Unlike the other services it was written from Swift's source, and is not held to a running one.
package swift

import (
	"cmp"
	"crypto/md5" //nolint:gosec // Swift's ETag is one.
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

const (
	maxObject    = 1 << 30
	containerKey = "X-Container-Meta-Temp-Url-Key"
	accountKey   = "X-Account-Meta-Temp-Url-Key"
)

// Endpoint is Swift's place in the catalog.
func Endpoint() rest.Endpoint {
	return rest.Endpoint{Type: "object-store", Name: "swift", Version: "/v1/AUTH_$(project_id)s"}
}

// Service is a Swift that holds its objects in memory.
type Service struct {
	auth     rest.Authenticator
	pageSize int

	mu       sync.Mutex
	accounts map[string]*account
}

type account struct {
	key        string
	containers map[string]*container
}

type container struct {
	key     string
	objects map[string]object
}

type object struct {
	content  []byte
	etag     string
	modified time.Time
}

// New returns a Swift with no containers.
func New(auth rest.Authenticator, pageSize int) *Service {
	return &Service{auth: auth, pageSize: pageSize, accounts: map[string]*account{}}
}

// request is one whose path has been split, and whose body has been read.
type request struct {
	*http.Request
	project, container, object string
	body                       []byte
}

func (s *Service) ServeHTTP(w http.ResponseWriter, raw *http.Request) {
	path, known := strings.CutPrefix(raw.URL.Path, Endpoint().Root()+"/v1/AUTH_")
	parts := append(strings.SplitN(path, "/", 3), "", "")
	r := request{Request: raw, project: parts[0], container: parts[1], object: parts[2]}
	status, reply := http.StatusNotFound, []byte(nil)
	if known {
		status, reply = s.answer(r, w)
	}
	w.WriteHeader(status)
	_, _ = w.Write(reply) // A client that has gone needs no answer.
}

// admit returns the request's account, or else the status that refuses it.
func (s *Service) admit(r request) (*account, int) {
	caller, tokenErr := s.auth.Authenticate(r.Request, Endpoint())
	s.mu.Lock()
	defer s.mu.Unlock()
	a := cmp.Or(s.accounts[r.project], &account{containers: map[string]*container{}})
	switch signed := r.URL.Query().Has("temp_url_sig"); {
	case signed && !a.allows(r), !signed && tokenErr != nil:
		return nil, http.StatusUnauthorized
	case !signed && !caller.Owns(r.project):
		return nil, http.StatusForbidden
	}
	s.accounts[r.project] = a
	return a, 0
}

func (s *Service) answer(r request, w http.ResponseWriter) (int, []byte) {
	a, refusal := s.admit(r)
	if a == nil {
		return refusal, nil
	}
	var err error
	if r.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxObject)); err != nil {
		return http.StatusRequestEntityTooLarge, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	header := w.Header()
	switch c := a.containers[r.container]; {
	case r.container == "":
		return metadata(r, header, accountKey, &a.key), nil
	case r.object == "":
		return s.serveContainer(r, header, a)
	case c == nil:
		return http.StatusNotFound, nil
	default:
		return c.serveObject(r, header)
	}
}

// metadata reads or sets the one item that is kept.
func metadata(r request, header http.Header, name string, value *string) int {
	switch r.Method {
	case http.MethodHead:
		if *value != "" {
			header.Set(name, *value)
		}
	case http.MethodPost:
		if given := r.Header.Values(name); len(given) > 0 {
			*value = given[0]
		}
	default:
		return http.StatusMethodNotAllowed
	}
	return http.StatusNoContent
}

func (s *Service) serveContainer(r request, header http.Header, a *account) (int, []byte) {
	c := a.containers[r.container]
	switch {
	case r.Method == http.MethodPut && c == nil:
		a.containers[r.container] = &container{key: r.Header.Get(containerKey), objects: map[string]object{}}
		return http.StatusCreated, nil
	case r.Method == http.MethodPut:
		c.key = cmp.Or(r.Header.Get(containerKey), c.key)
		return http.StatusAccepted, nil
	case c == nil:
		return http.StatusNotFound, nil
	case r.Method == http.MethodGet:
		header.Set("Content-Type", "application/json; charset=utf-8")
		return http.StatusOK, c.list(r, s.pageSize)
	case r.Method == http.MethodDelete && len(c.objects) > 0:
		return http.StatusConflict, nil
	case r.Method == http.MethodDelete:
		delete(a.containers, r.container)
		return http.StatusNoContent, nil
	}
	return metadata(r, header, containerKey, &c.key), nil
}

func (c *container) list(r request, pageSize int) []byte {
	query, page := r.URL.Query(), []rest.Object{}
	for _, name := range slices.Sorted(maps.Keys(c.objects)) {
		if o := c.objects[name]; strings.HasPrefix(name, query.Get("prefix")) && name > query.Get("marker") && len(page) < pageSize {
			page = append(page, rest.Object{
				"name": name, "bytes": len(o.content), "hash": o.etag, "content_type": "application/octet-stream",
				"last_modified": o.modified.UTC().Format("2006-01-02T15:04:05.000000"),
			})
		}
	}
	text, _ := json.Marshal(page) // Strings and numbers always encode.
	return text
}

func (c *container) serveObject(r request, header http.Header) (int, []byte) {
	o, exists := c.objects[r.object]
	switch {
	case r.Method == http.MethodPut:
		o = object{content: r.body, etag: fmt.Sprintf("%x", md5.Sum(r.body)), modified: time.Now()} //nolint:gosec // As above.
		if cmp.Or(r.Header.Get("Etag"), o.etag) != o.etag {
			return http.StatusUnprocessableEntity, nil
		}
		c.objects[r.object] = o
		return http.StatusCreated, nil
	case !exists:
		return http.StatusNotFound, nil
	case r.Method == http.MethodDelete:
		delete(c.objects, r.object)
		return http.StatusNoContent, nil
	case r.Method == http.MethodGet, r.Method == http.MethodHead:
		header.Set("Etag", o.etag)
		return http.StatusOK, o.content
	}
	return http.StatusMethodNotAllowed, nil
}

// Resources lists the containers.
func (s *Service) Resources() (all []rest.Resource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for project, a := range s.accounts {
		for name := range a.containers {
			all = append(all, rest.Resource{Kind: "container", ID: name, Name: name, Project: project})
		}
	}
	return all
}
