// Package glance emulates the reading half of the image API.
package glance

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

// Image is a public, active image.
type Image struct {
	ID, Name string
	// Size and VirtualSize are in bytes.
	Size, VirtualSize int64
	Properties        map[string]string
}

// Config describes what Glance offers.
type Config struct {
	Auth     rest.Authenticator
	PageSize int
	// Owner is the ID of the project that owns the images.
	Owner  string
	Images []Image
}

// Service is Glance.
type Service struct {
	http.Handler
	config  Config
	created time.Time
}

// Endpoint says where Glance is found.
func Endpoint() rest.Endpoint { return rest.Endpoint{Type: "image", Name: "glance"} }

// New returns a Glance that holds the given images.
func New(config Config) *Service {
	s := &Service{config: config, created: time.Now().UTC()}
	rt := rest.NewRouter(rest.Service{Endpoint: Endpoint(), Auth: config.Auth, Lock: &sync.Mutex{}, ErrorBody: errorBody})
	rt.HandleOpen("GET /", listVersions)
	rt.Handle("GET /v2/images", s.listImages)
	rt.Handle("GET /v2/images/{id}", s.showImage)
	for _, pattern := range []string{"POST /v2/images", "PATCH /v2/images/{id}", "DELETE /v2/images/{id}"} {
		rt.Handle(pattern, func(*rest.Request) (rest.Reply, error) {
			return rest.Reply{}, rest.Forbidden("The sandbox's images are read-only.")
		})
	}
	s.Handler = rt
	return s
}

// ImageName returns the name of the image with the given ID.
func (s *Service) ImageName(id string) (string, bool) {
	image, ok := s.find(id)
	return image.Name, ok
}

func (s *Service) find(id string) (Image, bool) {
	for _, image := range s.config.Images {
		if image.ID == id {
			return image, true
		}
	}
	return Image{}, false
}

func errorBody(e *rest.Error) any {
	title := http.StatusText(e.Status)
	return rest.Object{"message": e.Message, "code": fmt.Sprintf("%d %s", e.Status, title), "title": title}
}

func listVersions(r *rest.Request) (rest.Reply, error) {
	self := rest.Link("self", r.Origin()+Endpoint().Root()+"/v2/")
	versions := []rest.Object{{"id": "v2.15", "status": "CURRENT", "links": []rest.Object{self}}}
	return rest.Reply{Status: http.StatusMultipleChoices, Body: rest.Object{"versions": versions}}, nil
}

func (s *Service) view(image Image) rest.Object {
	stamp := s.created.Format(time.RFC3339)
	view := rest.Object{
		"id": image.ID, "name": image.Name, "status": "active", "visibility": "public", "owner": s.config.Owner,
		"size": image.Size, "virtual_size": image.VirtualSize, "disk_format": "qcow2", "container_format": "bare",
		"min_disk": 0, "min_ram": 0, "protected": true, "os_hidden": false, "tags": []string{}, "checksum": nil,
		"created_at": stamp, "updated_at": stamp,
		"self": "/v2/images/" + image.ID, "file": "/v2/images/" + image.ID + "/file", "schema": "/v2/schemas/image",
	}
	for key, value := range image.Properties {
		view[key] = value
	}
	return view
}

func (s *Service) showImage(r *rest.Request) (rest.Reply, error) {
	image, ok := s.find(r.PathValue("id"))
	if !ok {
		return rest.Reply{}, rest.NotFound("No image found with ID %s", r.PathValue("id"))
	}
	return rest.OK(s.view(image))
}

func (s *Service) listImages(r *rest.Request) (rest.Reply, error) {
	query := r.URL.Query()
	views := slices.DeleteFunc(rest.Map(s.config.Images, s.view), func(view rest.Object) bool { return !matches(query, view) })
	page, err := rest.Paginate(query, s.config.PageSize, views, func(view rest.Object) string { return fmt.Sprint(view["id"]) })
	if err != nil {
		return rest.Reply{}, err
	}
	body := rest.Object{"images": page.Items, "first": "/v2/images", "schema": "/v2/schemas/images"}
	if page.Next != nil {
		body["next"] = "/v2/images?" + page.Next.Encode()
	}
	return rest.OK(body)
}

// matches takes every parameter that it does not know for the name of a property, as Glance does.
func matches(query url.Values, view rest.Object) bool {
	for key := range query {
		wanted := query.Get(key)
		if slices.Contains([]string{"limit", "marker", "sort", "sort_key", "sort_dir", "member_status"}, key) ||
			(key == "visibility" && wanted == "all") {
			continue
		}
		choices := []string{wanted}
		if list, ok := strings.CutPrefix(wanted, "in:"); ok {
			choices = strings.Split(list, ",")
		}
		value, ok := view[key]
		if !ok || !slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, fmt.Sprint(value)) }) {
			return false
		}
	}
	return true
}
