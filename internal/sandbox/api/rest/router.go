package rest

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/google/uuid"
)

// maxBody is the request size limit that OpenStack's middleware sets by default.
const maxBody = 114688

// RequestIDHeader names the header that identifies a reply.
const RequestIDHeader = "X-Openstack-Request-Id"

// Handler answers one request. It runs under its service's lock.
type Handler func(*Request) (Reply, error)

// Endpoint says where a service is found.
type Endpoint struct {
	// Type and Name are the service's in the catalog, such as "compute" and "nova".
	Type, Name string
	// Version is the path that the catalog appends to the root, if any.
	Version string
	// ListedAs, if set, is another name of the type, which the catalog then uses.
	ListedAs string
}

// Root returns the path below which the service lives.
func (e Endpoint) Root() string { return "/" + e.Type }

// Authenticator checks the token of a request to a service.
type Authenticator interface {
	Authenticate(r *http.Request, service Endpoint) (Caller, error)
}

// Service describes how one API differs from the others.
type Service struct {
	Endpoint Endpoint
	Auth     Authenticator
	// Lock guards the service's state while a handler runs and its reply is encoded.
	Lock sync.Locker
	// ErrorBody gives a refusal the service's shape.
	ErrorBody func(*Error) any
	// OwnUnauthorized gives a 401 that shape too. Elsewhere Keystone's middleware answers before the service sees the request.
	OwnUnauthorized bool
	// Before, if set, runs ahead of every handler that needs a token.
	Before func(*Request) error
	// After, if set, runs without the lock once a handler has succeeded.
	After func(*Request) error
}

// Router dispatches the requests of one service.
type Router struct {
	service Service
	mux     *http.ServeMux
}

// NewRouter returns a router with no routes.
func NewRouter(service Service) *Router {
	rt := &Router{service: service, mux: http.NewServeMux()}
	rt.mux.Handle("/", rt.serve(false, func(*Request) (Reply, error) {
		return Reply{}, NotFound("The resource could not be found.")
	}))
	return rt
}

// Handle adds a route that needs a token. The pattern is a method and a path below the root.
func (rt *Router) Handle(pattern string, h Handler) {
	rt.mux.Handle(rt.rooted(pattern), rt.serve(true, h))
}

// HandleOpen adds a route that needs no token, with and without a final slash.
func (rt *Router) HandleOpen(pattern string, h Handler) {
	full := strings.TrimSuffix(rt.rooted(pattern), "/")
	rt.mux.Handle(full, rt.serve(false, h))
	rt.mux.Handle(full+"/{$}", rt.serve(false, h))
}

func (rt *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(RequestIDHeader, "req-"+uuid.NewString())
	rt.mux.ServeHTTP(w, r)
}

func (rt *Router) rooted(pattern string) string {
	method, path, _ := strings.Cut(pattern, " ")
	return method + " " + rt.service.Endpoint.Root() + path
}

func (rt *Router) serve(needsToken bool, h Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status, body, err := rt.answer(w, r, needsToken, h)
		if err != nil {
			status, body = rt.refuse(err)
		}
		if body != nil {
			w.Header().Set("Content-Type", "application/json")
		}
		w.WriteHeader(status)
		_, _ = w.Write(body) // A client that has gone needs no answer.
	}
}

func (rt *Router) answer(w http.ResponseWriter, r *http.Request, needsToken bool, h Handler) (int, []byte, error) {
	payload, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return 0, nil, Errorf(http.StatusRequestEntityTooLarge, "Request is too large or incomplete: %v", err)
	}
	request := &Request{Request: r, Payload: payload, ReplyHeader: w.Header()}
	if needsToken {
		if err := rt.admit(request); err != nil {
			return 0, nil, err
		}
	}
	status, body, err := rt.run(request, h)
	if err == nil && rt.service.After != nil {
		err = rt.service.After(request)
	}
	return status, body, err
}

func (rt *Router) admit(r *Request) (err error) {
	r.Caller, err = rt.service.Auth.Authenticate(r.Request, rt.service.Endpoint)
	if err != nil || rt.service.Before == nil {
		return err
	}
	return rt.service.Before(r)
}

// run encodes the reply under the lock too, so that replies may point into live state.
func (rt *Router) run(r *Request, h Handler) (int, []byte, error) {
	rt.service.Lock.Lock()
	defer rt.service.Lock.Unlock()
	reply, err := h(r)
	if err != nil || reply.Body == nil {
		return reply.Status, nil, err
	}
	body, err := json.Marshal(reply.Body)
	return reply.Status, body, err
}

func (rt *Router) refuse(err error) (int, []byte) {
	refusal := &Error{Status: http.StatusInternalServerError, Message: err.Error()}
	errors.As(err, &refusal)
	shape := rt.service.ErrorBody
	if refusal.Status == http.StatusUnauthorized && !rt.service.OwnUnauthorized {
		shape = KeystoneErrorBody
	}
	body, _ := json.Marshal(shape(refusal)) // Strings and numbers always encode.
	return refusal.Status, body
}

// KeystoneErrorBody gives a refusal the shape of Keystone and its middleware.
func KeystoneErrorBody(e *Error) any {
	return Object{"error": Object{"code": e.Status, "title": http.StatusText(e.Status), "message": e.Message}}
}
