// Package cinder emulates the block storage API.
package cinder

import (
	"log/slog"
	"net/http"
	"regexp"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

// Images is what Cinder needs of Glance.
type Images interface {
	Lookup(caller rest.Caller, id string) (glance.Image, bool)
}

// Config describes the cloud that Cinder is part of.
type Config struct {
	Auth   rest.Authenticator
	Images Images
	// Storage may be nil: then volumes hold no data.
	Storage compute.Storage
	Log     *slog.Logger
	// Zones lists the availability zones. The first is the default.
	Zones []string
	// CreateTime and DeleteTime are how long a volume takes to come and to go.
	CreateTime, DeleteTime time.Duration
	PageSize               int
	// Quota overrides the default limits on "volumes" and "gigabytes". -1 means no limit.
	Quota map[string]int
}

// Service is Cinder.
type Service struct {
	http.Handler
	state *state

	types     *typeService
	quotas    *quotaService
	volumes   *volumeService
	snapshots *snapshotService
}

// state is what the resource services share. The mutex guards the tables and their rows.
type state struct {
	config Config

	mu        sync.Mutex
	volumes   rest.Table[*volume]
	snapshots rest.Table[*snapshot]
}

// Endpoint says where Cinder is found.
func Endpoint() rest.Endpoint {
	return rest.Endpoint{Type: "volumev3", Name: "cinderv3", Version: "/v3"}
}

// New returns a Cinder with no volumes.
func New(config Config) *Service {
	if config.Storage == nil {
		config.Storage = noStorage{}
	}
	s := &Service{state: &state{config: config}}
	s.types = &typeService{all: newTypes(), pageSize: config.PageSize}
	s.quotas = &quotaService{state: s.state}
	s.volumes = &volumeService{state: s.state, types: s.types, quotas: s.quotas}
	s.snapshots = &snapshotService{state: s.state}
	// One router cannot hold both forms of URL: their patterns overlap.
	plain, scoped := s.routes("/v3"), s.routes("/v3/{scope}")
	hasProject := regexp.MustCompile(`^` + Endpoint().Root() + `/v3/[0-9a-f-]+/`)
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hasProject.MatchString(r.URL.Path) {
			scoped.ServeHTTP(w, r)
			return
		}
		plain.ServeHTTP(w, r)
	})
	return s
}

func (s *Service) routes(base string) http.Handler {
	rt := rest.NewRouter(rest.Service{Endpoint: Endpoint(), Auth: s.state.config.Auth, Lock: &s.state.mu, ErrorBody: errorBody, Before: admit})
	rt.HandleOpen("GET /", listVersions(http.StatusMultipleChoices))
	rt.HandleOpen("GET /v3", listVersions(http.StatusOK))
	rt.Handle("GET "+base+"/types", s.types.listTypes)
	rt.Handle("GET "+base+"/types/{id}", s.types.showType)
	rt.Handle("GET "+base+"/os-availability-zone", s.listZones)
	rt.Handle("GET "+base+"/limits", s.quotas.showLimits)
	rt.Handle("GET "+base+"/os-quota-sets/{project}", s.quotas.showQuota)
	rt.Handle("POST "+base+"/volumes", s.volumes.createVolume)
	rt.Handle("GET "+base+"/volumes", s.volumes.listVolumes(summary))
	rt.Handle("GET "+base+"/volumes/detail", s.volumes.listVolumes(view))
	rt.Handle("GET "+base+"/volumes/{id}", s.volumes.showVolume)
	rt.Handle("PUT "+base+"/volumes/{id}", s.volumes.updateVolume)
	rt.Handle("DELETE "+base+"/volumes/{id}", s.volumes.deleteVolume)
	rt.Handle("POST "+base+"/volumes/{id}/action", s.volumes.act)
	rt.Handle("POST "+base+"/snapshots", s.snapshots.createSnapshot)
	rt.Handle("GET "+base+"/snapshots", s.snapshots.listSnapshots)
	rt.Handle("GET "+base+"/snapshots/detail", s.snapshots.listSnapshots)
	rt.Handle("GET "+base+"/snapshots/{id}", s.snapshots.showSnapshot)
	rt.Handle("DELETE "+base+"/snapshots/{id}", s.snapshots.deleteSnapshot)
	return rt
}

// admit refuses a token without a project, and a URL that names another project than the token's.
func admit(r *rest.Request) error {
	if r.Caller.ProjectID == "" {
		return rest.Forbidden("Policy doesn't allow this request to be performed.")
	}
	if scope := r.PathValue("scope"); scope != "" && scope != r.Caller.ProjectID {
		return rest.BadRequest("Malformed request url")
	}
	return negotiate(r)
}

// Resources lists the volumes and snapshots, with project IDs.
func (s *Service) Resources() []rest.Resource {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	volumes := rest.Map(s.state.volumes.All(), func(v *volume) rest.Resource {
		return rest.Resource{Kind: "volume", ID: v.id, Name: orEmpty(v.name), Project: v.projectID}
	})
	return append(volumes, rest.Map(s.state.snapshots.All(), func(shot *snapshot) rest.Resource {
		return rest.Resource{Kind: "snapshot", ID: shot.id, Name: orEmpty(shot.name), Project: shot.volume.projectID}
	})...)
}

// FailVolumes has fails decide, by name, which new volumes end in "error". Nil lets all succeed.
func (s *Service) FailVolumes(fails func(name string) bool) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	s.volumes.fails = fails
}

// after runs step under the lock, once the delay has passed.
func (s *state) after(delay time.Duration, step func()) {
	time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		step()
	})
}

func errorBody(e *rest.Error) any {
	name, ok := map[int]string{
		http.StatusBadRequest:            "badRequest",
		http.StatusForbidden:             "forbidden",
		http.StatusNotFound:              "itemNotFound",
		http.StatusRequestEntityTooLarge: "overLimit",
	}[e.Status]
	if !ok {
		name = "computeFault"
	}
	fault := rest.Object{"code": e.Status, "message": e.Message}
	if e.Status == http.StatusRequestEntityTooLarge {
		fault["retryAfter"] = "0"
	}
	return rest.Object{name: fault}
}

func (s *Service) listZones(*rest.Request) (rest.Reply, error) {
	return rest.OK(rest.Object{"availabilityZoneInfo": rest.Map(s.state.config.Zones, func(zone string) rest.Object {
		return rest.Object{"zoneName": zone, "zoneState": rest.Object{"available": true}}
	})})
}

func selfLinks(r *rest.Request, path string) []rest.Object {
	return []rest.Object{rest.Link("self", r.Origin()+Endpoint().Root()+Endpoint().Version+path)}
}
