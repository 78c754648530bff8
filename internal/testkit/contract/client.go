package contract

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/backoff"
)

// patience is the deadline of each call or wait. It allows for a busy machine.
const patience = 5 * time.Minute

type object = map[string]any

// session is someone's login. A service that is not in its catalog has no URL.
type session struct {
	userID, projectID                                string
	token                                            reply
	keystone, nova, neutron, glance, cinder, octavia service
}

// logIn returns Keystone's answer, whatever it is.
func (w *world) logIn(auth gophercloud.AuthOptions) reply {
	w.t.Helper()
	scope, err := auth.ToTokenV3ScopeMap()
	w.check(err)
	body, err := auth.ToTokenV3CreateMap(scope)
	w.check(err)
	return service{w: w, url: w.AuthURL}.post("auth/tokens", body)
}

func (w *world) as(auth gophercloud.AuthOptions) session {
	w.t.Helper()
	r := w.logIn(auth).is(201)
	keystone := service{w: w, url: w.AuthURL}.with("X-Auth-Token", r.header.Get("X-Subject-Token"))
	find := func(kind, version string) service {
		s := keystone
		s.url = ""
		for _, endpoint := range r.at("token.catalog").where("type", kind).at("0.endpoints").where("region_id", w.Region).items() {
			if endpoint.text("interface") == "public" {
				s.url = strings.TrimSuffix(endpoint.text("url"), "/") + version
			}
		}
		return s
	}
	return session{
		userID: r.text("token.user.id"), projectID: r.text("token.project.id"), token: r, keystone: keystone,
		nova: find("compute", "").at("2.52"), neutron: find("network", "/v2.0"), glance: find("image", "/v2"),
		cinder: find("volumev3", ""), octavia: find("load-balancer", "/v2.0/lbaas"),
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// service makes plain calls, by a path below its versioned URL.
type service struct {
	w       *world
	url     string
	headers map[string]string
}

func (s service) with(header, value string) service {
	headers := map[string]string{}
	maps.Copy(headers, s.headers)
	headers[header] = value
	s.headers = headers
	return s
}

// at asks Nova for a microversion.
func (s service) at(microversion string) service {
	return s.with("X-OpenStack-Nova-API-Version", microversion)
}

// above returns the service's URL up to the given part, where its version documents are.
func (s service) above(part string) service {
	s.url = s.url[:strings.LastIndex(s.url, part)]
	return s
}

func (s service) get(path string) reply { s.w.t.Helper(); return s.call(http.MethodGet, path, nil) }

func (s service) delete(path string) reply {
	s.w.t.Helper()
	return s.call(http.MethodDelete, path, nil)
}

func (s service) post(path string, body any) reply {
	s.w.t.Helper()
	return s.call(http.MethodPost, path, body)
}

func (s service) put(path string, body any) reply {
	s.w.t.Helper()
	return s.call(http.MethodPut, path, body)
}

// create posts {kind: fields} to the kind's plural. The reply's value is what is under kind.
func (s service) create(kind string, fields object) reply {
	s.w.t.Helper()
	r := s.post(strings.ReplaceAll(kind, "_", "-")+"s", object{kind: fields})
	r.value = r.at(kind)
	return r
}

// call sends a reader as it is, and any other body as JSON.
func (s service) call(method, path string, body any) reply {
	s.w.t.Helper()
	r, err := s.try(method, path, body)
	s.w.check(err)
	return r
}

func (s service) try(method, path string, body any) (reply, error) {
	r := reply{value: value{w: s.w, source: method + " " + path}}
	content, isData := body.(io.Reader)
	if !isData && body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return r, err
		}
		content = bytes.NewReader(encoded)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.url+"/"+path, content)
	if err != nil {
		return r, err
	}
	// The real services close idle connections at once, which would race with the next call.
	request.Close = true
	request.Header.Set("Accept", "application/json")
	if isData {
		request.Header.Set("Content-Type", "application/octet-stream")
	} else if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	for header, value := range s.headers {
		request.Header.Set(header, value)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	r.status, r.header, r.body = response.StatusCode, response.Header, string(data)
	_ = json.Unmarshal(data, &r.data) // What is not JSON has only a body.
	return r, err
}

// list follows the links to next pages, and returns the items under key.
func (s service) list(path, key string) value {
	s.w.t.Helper()
	const mostPages = 100
	all := []any{}
	for range mostPages {
		page := s.get(path).is(200)
		for _, item := range page.at(key).items() {
			all = append(all, item.data)
		}
		// Glance has a link of its own kind.
		next := cmp.Or(page.at(key+"_links").where("rel", "next").text("0.href"), page.text("next"))
		if next == "" {
			return value{w: s.w, source: "all pages of " + path, data: all}
		}
		base, _, _ := strings.Cut(path, "?")
		_, query, _ := strings.Cut(next, "?")
		path = base + "?" + query
	}
	s.w.t.Fatalf("%s has more than %d pages", path, mostPages)
	return value{}
}

// until repeats a GET until done.
func (s service) until(path, awaited string, done func(reply) bool) reply {
	s.w.t.Helper()
	deadline := time.Now().Add(patience)
	poll := backoff.Policy{First: 10 * time.Millisecond, Max: time.Second}
	for tries := 1; ; tries++ {
		r := s.get(path)
		if done(r) {
			return r
		}
		if time.Now().After(deadline) {
			s.w.t.Fatalf("gave up on %s of %s: %d %.600s", awaited, path, r.status, r.body)
		}
		time.Sleep(poll.Delay(tries))
	}
}

// await waits until a field has the last of the values. On the way it may have only the others.
func (s service) await(path, field string, values ...string) reply {
	s.w.t.Helper()
	last := values[len(values)-1]
	return s.until(path, field+" "+last, func(r reply) bool {
		s.w.t.Helper()
		got := r.text(field)
		if r.status == http.StatusNotFound {
			got = gone
		}
		if !slices.Contains(values, got) {
			s.w.t.Fatalf("%s of %s is %q, and none of %q: %.900s", field, path, got, values, r.body)
		}
		return got == last
	})
}

// gone is the value that await sees for any field of a resource that is not found.
const gone = "(gone)"
