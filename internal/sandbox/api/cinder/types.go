package cinder

import (
	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

type volumeType struct{ id, name, description string }

// newTypes puts the default type first.
func newTypes() []volumeType {
	return []volumeType{
		{uuid.NewString(), "__DEFAULT__", "Default Volume Type"},
		{uuid.NewString(), "fast", "A second type, for trying the choice of one"},
	}
}

// typeService serves the volume types, which never change.
type typeService struct {
	all      []volumeType
	pageSize int
}

// findType takes a name or an ID. Neither means the default type.
func (s *typeService) findType(ref string) (volumeType, error) {
	for _, t := range s.all {
		if ref == "" || ref == t.id || ref == t.name {
			return t, nil
		}
	}
	if uuid.Validate(ref) == nil {
		return volumeType{}, rest.NotFound("Volume type %s could not be found.", ref)
	}
	return volumeType{}, rest.NotFound("Volume type with name %s could not be found.", ref)
}

func (t volumeType) view() rest.Object {
	return rest.Object{
		"id": t.id, "name": t.name, "description": t.description,
		"is_public": true, "os-volume-type-access:is_public": true, "extra_specs": rest.Object{},
	}
}

func (s *typeService) listTypes(r *rest.Request) (rest.Reply, error) {
	page, err := rest.Paginate(r.URL.Query(), s.pageSize, s.all, func(t volumeType) string { return t.id })
	if err != nil {
		return rest.Reply{}, err
	}
	body := rest.Object{"volume_types": rest.Map(page.Items, volumeType.view)}
	if page.Next != nil {
		body["volume_type_links"] = []rest.Object{rest.Link("next", r.WithQuery(page.Next))}
	}
	return rest.OK(body)
}

// showType knows a type by its ID, or as "default", but not by its name.
func (s *typeService) showType(r *rest.Request) (rest.Reply, error) {
	id := r.PathValue("id")
	for _, t := range s.all {
		if id == "default" || id == t.id {
			return rest.OK(rest.Object{"volume_type": t.view()})
		}
	}
	return rest.Reply{}, rest.NotFound("Volume type %s could not be found.", id)
}
