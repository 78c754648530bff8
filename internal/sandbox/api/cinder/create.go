package cinder

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/rest"
)

const maxText = 255

// Request asks for a volume: blank, or written from an image.
type Request struct {
	Name        *string           `json:"name"`
	Description *string           `json:"description"`
	Metadata    map[string]string `json:"metadata"`
	// Size is in GB.
	Size    json.Number `json:"size"`
	ImageID string      `json:"imageRef"`
	Type    string      `json:"volume_type"`
	Zone    string      `json:"availability_zone"`
}

func (s *volumeService) createVolume(r *rest.Request) (rest.Reply, error) {
	var in struct {
		Request
		origin
		Backup string `json:"backup_id"`
	}
	if err := r.Decode("volume", &in); err != nil {
		return rest.Reply{}, err
	}
	if in.Backup != "" {
		return rest.Reply{}, rest.BadRequest("The sandbox has no backups.")
	}
	v, err := s.addCopy(r.Caller, in.Request, in.origin)
	if refusal, ok := errors.AsType[*rest.Error](err); ok && refusal.Status == http.StatusRequestEntityTooLarge {
		r.ReplyHeader.Set("Retry-After", "0")
	}
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.Accepted(rest.Object{"volume": view(r, v)})
}

func (s *volumeService) add(caller rest.Caller, in Request) (*volume, error) {
	size, err := in.check()
	if err != nil {
		return nil, err
	}
	kind, typeErr := s.types.findType(in.Type)
	image, imageErr := s.imageFor(caller, in.ImageID, size)
	zone := cmp.Or(in.Zone, s.state.config.Zones[0])
	if err := cmp.Or(typeErr, imageErr, s.checkZone(zone), s.quotas.checkQuota(caller.ProjectID, size)); err != nil {
		return nil, err
	}
	now := time.Now()
	v := &volume{
		id: uuid.NewString(), name: trimmed(in.Name), description: trimmed(in.Description),
		projectID: caller.ProjectID, userID: caller.UserID, zone: zone, typeName: kind.name, size: size,
		metadata: map[string]string{}, status: Creating, created: now, updated: now, settled: make(chan struct{}),
	}
	maps.Copy(v.metadata, in.Metadata)
	s.state.volumes.Add(v.id, v)
	s.provision(v, image)
	return v, nil
}

// trimmed keeps null apart from the empty text, which is what Nova sends.
func trimmed(text *string) *string {
	if text == nil {
		return nil
	}
	return new(strings.TrimSpace(*text))
}

func orEmpty(text *string) string { return *cmp.Or(text, new("")) }

func invalidField(field, value, problem string) error {
	return rest.BadRequest("Invalid input for field/attribute %s. Value: %s. '%[2]s' %s", field, value, problem)
}

func (in Request) check() (size int, err error) {
	if in.Size == "" {
		return 0, rest.BadRequest("The server could not comply with the request since it is either malformed or otherwise incorrect.")
	}
	if size, err = strconv.Atoi(in.Size.String()); err != nil || size < 1 || size > math.MaxInt32 {
		return 0, invalidField("size", in.Size.String(), "is not an integer from 1 to 2147483647")
	}
	return size, cmp.Or(checkLabel("name", in.Name), checkLabel("description", in.Description), checkMetadata(in.Metadata))
}

func checkMetadata(metadata map[string]string) error {
	var errs []error
	for key, value := range metadata {
		if key == "" {
			return invalidField("metadata", key, "is too short")
		}
		errs = append(errs, checkLength("metadata", key), checkLength(key, value))
	}
	return cmp.Or(errs...)
}

func checkLabel(field string, text *string) error {
	if length := utf8.RuneCountInString(orEmpty(text)); length > maxText {
		return rest.BadRequest("Invalid input received: %s has %d characters, more than %d.", field, length, maxText)
	}
	return nil
}

func checkLength(field, value string) error {
	if utf8.RuneCountInString(value) > maxText {
		return invalidField(field, value, "is too long")
	}
	return nil
}

func (s *volumeService) checkZone(zone string) error {
	if !slices.Contains(s.state.config.Zones, zone) {
		return rest.BadRequest("Availability zone '%s' is invalid.", zone)
	}
	return nil
}

// imageFor returns the zero value for a blank volume.
func (s *volumeService) imageFor(caller rest.Caller, id string, size int) (glance.Image, error) {
	if id == "" {
		return glance.Image{}, nil
	}
	switch image, ok := s.state.config.Images.Lookup(caller, id); {
	case !ok:
		return image, rest.BadRequest("Invalid image identifier or unable to access requested image.")
	case image.Status != glance.Active:
		return image, rest.BadRequest("Invalid input received: Image %s is not active.", id)
	case gigabytes(image.Size) > int64(size):
		return image, rest.BadRequest("Invalid input received: Size of specified image %dGB is larger than volume size %dGB.",
			gigabytes(image.Size), size)
	case image.MinDisk > size:
		return image, rest.BadRequest("Invalid input received: Volume size %dGB cannot be smaller than the image minDisk size %dGB.", size, image.MinDisk)
	case gigabytes(image.VirtualSize) > int64(size):
		return image, rest.BadRequest("Image %s is unacceptable: Image virtual size is %dGB and doesn't fit in a volume of size %dGB.",
			id, gigabytes(image.VirtualSize), size)
	default:
		return image, nil
	}
}

// gigabytes rounds up.
func gigabytes(bytes int64) int64 { return (bytes + 1<<30 - 1) >> 30 }

// provision spends half of the time on making the volume, and half on writing its image.
func (s *volumeService) provision(v *volume, image glance.Image) {
	fails := s.fails != nil && s.fails(orEmpty(v.name))
	half := s.state.config.CreateTime / 2
	s.state.after(half, func() {
		if image.ID != "" && !fails {
			v.become(Downloading)
		}
		s.state.after(half, func() {
			defer close(v.settled)
			if fails {
				v.become(Failed)
				return
			}
			if image.ID != "" {
				v.image = image
			}
			v.become(Available)
		})
	})
}
