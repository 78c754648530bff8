// Package glance emulates the image API: records, and their data by direct upload.
package glance

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

// The states of an image.
const (
	Queued = "queued"
	Saving = "saving"
	Active = "active"
)

// Image is what other services know of an image.
type Image struct {
	ID, Name string
	// Size and VirtualSize are in bytes, and 0 when unknown.
	Size, VirtualSize int64
	Properties        map[string]string
	Status            string
	// MinDisk is in GB, and MinRAM in MB.
	MinDisk, MinRAM int
	// Uploaded says that a user made it. No driver has such an image, whatever its name.
	Uploaded bool
}

// BootName is what a driver is asked to boot.
func (i Image) BootName() string {
	if i.Uploaded {
		return "the upload " + i.Name
	}
	return i.Name
}

// Config describes what Glance offers.
type Config struct {
	Auth     rest.Authenticator
	PageSize int
	// Owner is the ID of the project that owns the images.
	Owner string
	// Images are public, active and read-only, and have no data.
	Images []Image
}

// Service is Glance.
type Service struct {
	http.Handler
	config Config

	mu     sync.Mutex
	images rest.Table[*record]
	// usedIDs holds deleted images' too, since Glance keeps their rows.
	usedIDs map[string]bool
}

// Endpoint says where Glance is found.
func Endpoint() rest.Endpoint { return rest.Endpoint{Type: "image", Name: "glance"} }

// New returns a Glance that holds the given images.
func New(config Config) *Service {
	s := &Service{config: config, usedIDs: map[string]bool{}}
	for _, image := range config.Images {
		image.Status = Active
		s.add(&record{Image: image, owner: config.Owner, visibility: "public", diskFormat: "qcow2", containerFormat: "bare", protected: true})
	}
	rt := rest.NewRouter(rest.Service{Endpoint: Endpoint(), Auth: config.Auth, Lock: &s.mu, ErrorBody: errorBody, OwnUnauthorized: true})
	rt.HandleOpen("GET /", listVersions)
	rt.Handle("GET /v2/images", s.listImages)
	rt.Handle("POST /v2/images", s.createImage)
	rt.Handle("GET /v2/images/{id}", s.showImage)
	rt.Handle("DELETE /v2/images/{id}", s.deleteImage)
	rt.Handle("PATCH /v2/images/{id}", func(*rest.Request) (rest.Reply, error) {
		return rest.Reply{}, rest.Errorf(http.StatusNotImplemented, "The sandbox does not emulate changes to an image.")
	})
	mux := http.NewServeMux()
	mux.Handle("/", rt)
	mux.Handle("PUT "+Endpoint().Root()+"/v2/images/{id}/file", s.streaming(s.upload))
	mux.Handle("GET "+Endpoint().Root()+"/v2/images/{id}/file", s.streaming(s.download))
	s.Handler = mux
	return s
}

func (s *Service) add(image *record) {
	image.created = time.Now().UTC()
	image.updated, s.usedIDs[image.ID] = image.created, true
	s.images.Add(image.ID, image)
}

// Lookup returns an image that the caller may see, in any state.
func (s *Service) Lookup(caller rest.Caller, id string) (Image, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	image, err := s.find(caller, id)
	if err != nil {
		return Image{}, false
	}
	return image.Image, true
}

// Resources lists the images that users made.
func (s *Service) Resources() []rest.Resource {
	s.mu.Lock()
	defer s.mu.Unlock()
	return rest.Map(s.images.Where(func(i *record) bool { return i.Uploaded }), func(i *record) rest.Resource {
		return rest.Resource{Kind: "image", ID: i.ID, Name: i.Name, Project: i.owner}
	})
}

func (s *Service) find(caller rest.Caller, id string) (*record, error) {
	image, ok := s.images.Get(id)
	if !ok || !caller.Owns(image.owner) && image.visibility != "public" && image.visibility != "community" {
		return nil, rest.NotFound("No image found with ID %s", id)
	}
	return image, nil
}

// findOwn returns an image that the caller may change.
func (s *Service) findOwn(caller rest.Caller, id, action string) (*record, error) {
	image, err := s.find(caller, id)
	switch {
	case err != nil:
		return nil, err
	case !image.Uploaded:
		return nil, rest.Forbidden("The sandbox's own images are read-only.")
	case !caller.Owns(image.owner):
		return nil, notAuthorized(action)
	}
	return image, nil
}

func notAuthorized(action string) error {
	return rest.Forbidden("You are not authorized to complete %s action.", action)
}

func (s *Service) showImage(r *rest.Request) (rest.Reply, error) {
	image, err := s.find(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(image.view())
}

func (s *Service) deleteImage(r *rest.Request) (rest.Reply, error) {
	image, err := s.findOwn(r.Caller, r.PathValue("id"), "delete_image")
	if err != nil {
		return rest.Reply{}, err
	}
	if image.protected {
		return rest.Reply{}, rest.Forbidden("Image %s is protected and cannot be deleted.", image.ID)
	}
	s.images.Delete(image.ID)
	image.data.discard()
	return rest.NoContent()
}

func errorBody(e *rest.Error) any {
	title, message := http.StatusText(e.Status), e.Message
	if e.Status == http.StatusUnauthorized {
		message = "This server could not verify that you are authorized to access the document you requested."
	}
	return rest.Object{"message": message, "code": fmt.Sprintf("%d %s", e.Status, title), "title": title}
}

func listVersions(r *rest.Request) (rest.Reply, error) {
	self := rest.Link("self", r.Origin()+Endpoint().Root()+"/v2/")
	versions := []rest.Object{{"id": "v2.15", "status": "CURRENT", "links": []rest.Object{self}}}
	return rest.Reply{Status: http.StatusMultipleChoices, Body: rest.Object{"versions": versions}}, nil
}
