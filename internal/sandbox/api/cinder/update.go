package cinder

import (
	"cmp"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

// updateVolume replaces the metadata as a whole, if any is given.
func (s *volumeService) updateVolume(r *rest.Request) (rest.Reply, error) {
	v, err := s.state.find(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	var input struct {
		Name, Description *string
		Metadata          map[string]string
	}
	if err := r.Decode("volume", &input); err != nil {
		return rest.Reply{}, err
	}
	if err := cmp.Or(checkLabel("name", input.Name), checkLabel("description", input.Description), checkMetadata(input.Metadata)); err != nil {
		return rest.Reply{}, err
	}
	v.name, v.description, v.updated = cmp.Or(input.Name, v.name), cmp.Or(input.Description, v.description), time.Now()
	if input.Metadata != nil {
		v.metadata = input.Metadata
	}
	return rest.OK(rest.Object{"volume": view(r, v)})
}
