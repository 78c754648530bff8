package nova

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/kcl/internal/sandbox/api/rest"
)

const (
	maxMetadataItems = 128
	maxTags          = 50
	maxTagLength     = 60
)

func checkMetadata(metadata map[string]string) error {
	if len(metadata) > maxMetadataItems {
		return rest.Forbidden("Maximum number of metadata items exceeds %d", maxMetadataItems)
	}
	validKey := regexp.MustCompile(`^[a-zA-Z0-9-_:. ]{1,255}$`)
	for key, value := range metadata {
		if !validKey.MatchString(key) {
			return invalidField("metadata", key, "does not match any of the regexes: '"+validKey.String()+"'")
		}
		if utf8.RuneCountInString(value) > maxText {
			return invalidField(key, value, "is too long")
		}
	}
	return nil
}

func checkTags(tags []string) error {
	if len(tags) > maxTags {
		return invalidField("tags", strings.Join(tags, ", "), "is too long")
	}
	for _, tag := range tags {
		if tag == "" || utf8.RuneCountInString(tag) > maxTagLength || strings.ContainsAny(tag, "/,") {
			return invalidField("tags", tag, "must have 1 to 60 characters, and no '/' or ','")
		}
	}
	return nil
}

func tagSet(tags []string) []string {
	set := append([]string{}, tags...)
	slices.Sort(set)
	return slices.Compact(set)
}

func (srv *server) setTags(r *rest.Request, tags []string) error {
	if err := cmp.Or(checkTags(tags), srv.permits(r, "update tag", stateActive, stateStopped)); err != nil {
		return err
	}
	srv.tags = tagSet(tags)
	return nil
}

func (srv *server) setMetadata(r *rest.Request, metadata map[string]string) error {
	if err := cmp.Or(checkMetadata(metadata), srv.permits(r, "update metadata", stateActive, stateStopped)); err != nil {
		return err
	}
	srv.metadata = metadata
	return nil
}

func showMetadata(_ *rest.Request, srv *server) (rest.Reply, error) {
	return rest.OK(rest.Object{"metadata": srv.metadata})
}

// changeMetadata merges on POST and replaces on PUT.
func changeMetadata(r *rest.Request, srv *server) (rest.Reply, error) {
	var given map[string]string
	if err := r.Decode("metadata", &given); err != nil {
		return rest.Reply{}, err
	}
	next := map[string]string{}
	if r.Method == http.MethodPost {
		maps.Copy(next, srv.metadata)
	}
	maps.Copy(next, given)
	if err := srv.setMetadata(r, next); err != nil {
		return rest.Reply{}, err
	}
	return showMetadata(r, srv)
}

func deleteMetadata(r *rest.Request, srv *server) (rest.Reply, error) {
	next := maps.Clone(srv.metadata)
	if delete(next, r.PathValue("key")); len(next) == len(srv.metadata) {
		return rest.Reply{}, rest.NotFound("Metadata item was not found")
	}
	return rest.Reply{Status: http.StatusNoContent}, srv.setMetadata(r, next)
}

func showTags(_ *rest.Request, srv *server) (rest.Reply, error) {
	return rest.OK(rest.Object{"tags": srv.tags})
}

func replaceTags(r *rest.Request, srv *server) (rest.Reply, error) {
	var tags []string
	if err := r.Decode("tags", &tags); err != nil {
		return rest.Reply{}, err
	}
	if err := srv.setTags(r, tags); err != nil {
		return rest.Reply{}, err
	}
	return showTags(r, srv)
}

func addTag(r *rest.Request, srv *server) (rest.Reply, error) {
	if slices.Contains(srv.tags, r.PathValue("tag")) {
		return rest.NoContent()
	}
	return rest.Reply{Status: http.StatusCreated}, srv.setTags(r, append([]string{r.PathValue("tag")}, srv.tags...))
}

func deleteTag(r *rest.Request, srv *server) (rest.Reply, error) {
	at := slices.Index(srv.tags, r.PathValue("tag"))
	if at < 0 {
		return rest.Reply{}, rest.NotFound("Instance %s has no tag '%s'", srv.id, r.PathValue("tag"))
	}
	return rest.Reply{Status: http.StatusNoContent}, srv.setTags(r, slices.Delete(slices.Clone(srv.tags), at, at+1))
}
