// Package rest holds what the emulated OpenStack services have in common:
// routing, authentication, errors, paging and in-memory tables.
package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

// Object is a JSON object.
type Object = map[string]any

// Resource names one thing that a user made.
type Resource struct {
	// Kind is the API's word for it, such as "server" or "security_group_rule".
	Kind string `json:"kind"`
	ID   string `json:"id"`
	Name string `json:"name"`
	// Project is the name of the owning project. It is empty for users.
	Project string `json:"project"`
	// Region is empty unless the cloud has several. Keystone's resources are in none.
	Region string `json:"region,omitempty"`
}

// Caller is who a token speaks for.
type Caller struct {
	UserID string
	// ProjectID is empty unless the token is scoped to a project.
	ProjectID string
	Admin     bool
}

// Owns reports whether the caller may act on a resource of the given project.
func (c Caller) Owns(projectID string) bool {
	return c.Admin || (c.ProjectID != "" && c.ProjectID == projectID)
}

// Request is an HTTP request whose body has been read and whose token has been checked.
type Request struct {
	*http.Request
	Caller  Caller
	Payload []byte
	// ReplyHeader is sent with the reply, be it a success or an error.
	ReplyHeader http.Header
}

type prefixKey struct{}

// Below serves services under a path prefix, which they see only as a part of their Origin.
func Below(prefix string, services http.Handler) http.Handler {
	return http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		services.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), prefixKey{}, prefix)))
	}))
}

// Origin returns what comes before the service's root in the URL that the client used.
func (r *Request) Origin() string {
	prefix, _ := r.Context().Value(prefixKey{}).(string)
	if r.TLS != nil {
		return "https://" + r.Host + prefix
	}
	return "http://" + r.Host + prefix
}

// WithQuery returns the request's own URL with another query.
func (r *Request) WithQuery(query url.Values) string {
	return r.Origin() + r.URL.Path + "?" + query.Encode()
}

// Decode reads the body's member of the given name into target.
func (r *Request) Decode(name string, target any) error {
	var body map[string]json.RawMessage
	if err := json.Unmarshal(r.Payload, &body); err != nil {
		return BadRequest("Malformed request body: %v", err)
	}
	member, ok := body[name]
	if !ok {
		return BadRequest("'%s' is a required property", name)
	}
	if err := json.Unmarshal(member, target); err != nil {
		return BadRequest("Invalid input for field/attribute %s: %v", name, err)
	}
	return nil
}

// Reply is a successful answer. A nil Body sends none.
type Reply struct {
	Status int
	Body   any
}

// OK answers 200.
func OK(body any) (Reply, error) { return Reply{http.StatusOK, body}, nil }

// Created answers 201.
func Created(body any) (Reply, error) { return Reply{http.StatusCreated, body}, nil }

// Accepted answers 202.
func Accepted(body any) (Reply, error) { return Reply{http.StatusAccepted, body}, nil }

// NoContent answers 204.
func NoContent() (Reply, error) { return Reply{Status: http.StatusNoContent}, nil }

// Error is a refusal. Each service wraps it in a body of its own shape.
type Error struct {
	Status int
	// Type is the name of the exception, which only Neutron shows.
	Type    string
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns a refusal with any status.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// BadRequest returns a 400.
func BadRequest(format string, args ...any) error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// Forbidden returns a 403.
func Forbidden(format string, args ...any) error {
	return Errorf(http.StatusForbidden, format, args...)
}

// NotFound returns a 404.
func NotFound(format string, args ...any) error {
	return Errorf(http.StatusNotFound, format, args...)
}

// Conflict returns a 409.
func Conflict(format string, args ...any) error {
	return Errorf(http.StatusConflict, format, args...)
}

// Unauthorized returns the 401 that, on purpose, never says what was wrong.
func Unauthorized() error {
	return Errorf(http.StatusUnauthorized, "The request you have made requires authentication.")
}

// Link returns one entry of a "links" list.
func Link(rel, href string) Object { return Object{"rel": rel, "href": href} }

// Nullable returns nil for the empty string, so that it is encoded as null.
func Nullable(s string) any {
	if s == "" {
		return nil
	}
	return s
}
