package neutron

import (
	"net/http"
	"slices"
	"unicode/utf8"

	"example.com/kcl/internal/sandbox/api/rest"
)

const maxTags = 50

type tagHandler func(*rest.Request, *standard) (rest.Reply, error)

func tagRoutes(path string) map[string]tagHandler {
	return map[string]tagHandler{
		"GET " + path:               listTags,
		"PUT " + path:               replaceTags,
		"DELETE " + path:            clearTags,
		"GET " + path + "/{tag}":    checkTag,
		"PUT " + path + "/{tag}":    addTag,
		"DELETE " + path + "/{tag}": removeTag,
	}
}

func (s *standard) setTags(tags []string) error {
	tags = append([]string{}, tags...)
	slices.Sort(tags)
	tags = slices.Compact(tags)
	if len(tags) > maxTags {
		return invalid("a resource may have at most %d tags", maxTags)
	}
	for _, tag := range tags {
		if tag == "" || utf8.RuneCountInString(tag) > maxText {
			return invalid("tag '%s' must have 1 to %d characters", tag, maxText)
		}
	}
	s.Tags = tags
	s.touch()
	return nil
}

func listTags(_ *rest.Request, s *standard) (rest.Reply, error) {
	return rest.OK(rest.Object{"tags": s.Tags})
}

func replaceTags(r *rest.Request, s *standard) (rest.Reply, error) {
	var tags []string
	if err := r.Decode("tags", &tags); err != nil {
		return rest.Reply{}, err
	}
	if err := s.setTags(tags); err != nil {
		return rest.Reply{}, err
	}
	return listTags(r, s)
}

func clearTags(_ *rest.Request, s *standard) (rest.Reply, error) {
	return rest.Reply{Status: http.StatusNoContent}, s.setTags(nil)
}

func checkTag(r *rest.Request, s *standard) (rest.Reply, error) {
	if tag := r.PathValue("tag"); !slices.Contains(s.Tags, tag) {
		return rest.Reply{}, refuse(http.StatusNotFound, "TagNotFound", "Tag %s could not be found.", tag)
	}
	return rest.NoContent()
}

func addTag(r *rest.Request, s *standard) (rest.Reply, error) {
	return rest.Reply{Status: http.StatusCreated}, s.setTags(append([]string{r.PathValue("tag")}, s.Tags...))
}

func removeTag(r *rest.Request, s *standard) (rest.Reply, error) {
	reply, err := checkTag(r, s)
	if err != nil {
		return reply, err
	}
	return reply, s.setTags(slices.DeleteFunc(s.Tags, func(tag string) bool { return tag == r.PathValue("tag") }))
}
