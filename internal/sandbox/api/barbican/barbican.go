// Package barbican emulates as much of the key manager API as the ingress controller needs: secrets are created, listed and deleted.
// It keeps no payload. It was written from the API reference, and is not held to a running Barbican.
package barbican

import (
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

// pageSize is Barbican's default.
const pageSize = 10

// Service is Barbican.
type Service struct {
	http.Handler

	mu      sync.Mutex
	secrets rest.Table[*secret]
}

type secret struct{ id, name, projectID string }

// Endpoint says where Barbican is found.
func Endpoint() rest.Endpoint { return rest.Endpoint{Type: "key-manager", Name: "barbican"} }

// New returns a Barbican with no secrets.
func New(auth rest.Authenticator) *Service {
	s := &Service{}
	rt := rest.NewRouter(rest.Service{Endpoint: Endpoint(), Auth: auth, Lock: &s.mu, ErrorBody: errorBody})
	rt.HandleOpen("GET /", listVersions)
	rt.Handle("POST /v1/secrets", s.create)
	rt.Handle("GET /v1/secrets", s.list)
	rt.Handle("DELETE /v1/secrets/{id}", s.delete)
	s.Handler = rt
	return s
}

func errorBody(e *rest.Error) any {
	return rest.Object{"code": e.Status, "title": http.StatusText(e.Status), "description": e.Message}
}

func listVersions(r *rest.Request) (rest.Reply, error) {
	v1 := rest.Object{"id": "v1", "status": "stable", "links": []rest.Object{rest.Link("self", r.Origin()+Endpoint().Root()+"/v1/")}}
	return rest.Reply{Status: http.StatusMultipleChoices, Body: rest.Object{"versions": rest.Object{"values": []rest.Object{v1}}}}, nil
}

func (s *secret) ref(r *rest.Request) string {
	return r.Origin() + Endpoint().Root() + "/v1/secrets/" + s.id
}

func (s *Service) create(r *rest.Request) (rest.Reply, error) {
	var name string
	if err := r.Decode("name", &name); err != nil {
		return rest.Reply{}, err
	}
	created := &secret{id: uuid.NewString(), name: name, projectID: r.Caller.ProjectID}
	s.secrets.Add(created.id, created)
	return rest.Created(rest.Object{"secret_ref": created.ref(r)})
}

// list pages by offset, so a client that deletes while it lists misses some.
func (s *Service) list(r *rest.Request) (rest.Reply, error) {
	query := r.URL.Query()
	found := s.secrets.Where(func(each *secret) bool {
		return each.projectID == r.Caller.ProjectID && (!query.Has("name") || each.name == query.Get("name"))
	})
	offset, _ := strconv.Atoi(query.Get("offset")) // Absent is 0.
	offset = min(max(offset, 0), len(found))
	end := min(offset+pageSize, len(found))
	body := rest.Object{"total": len(found), "secrets": rest.Map(found[offset:end], func(each *secret) rest.Object {
		return rest.Object{"secret_ref": each.ref(r), "name": each.name, "status": "ACTIVE", "secret_type": "opaque"}
	})}
	if end < len(found) {
		body["next"] = r.WithQuery(url.Values{"offset": {strconv.Itoa(end)}})
	}
	return rest.OK(body)
}

func (s *Service) delete(r *rest.Request) (rest.Reply, error) {
	found, ok := s.secrets.Get(r.PathValue("id"))
	if !ok || !r.Caller.Owns(found.projectID) {
		return rest.Reply{}, rest.NotFound("Secret not found.")
	}
	s.secrets.Delete(found.id)
	return rest.NoContent()
}

// Resources lists the secrets, with project IDs.
func (s *Service) Resources() []rest.Resource {
	s.mu.Lock()
	defer s.mu.Unlock()
	return rest.Map(s.secrets.All(), func(each *secret) rest.Resource {
		return rest.Resource{Kind: "secret", ID: each.id, Name: each.name, Project: each.projectID}
	})
}
