package neutron

import (
	"net/http"
	"strconv"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

// ifMatching refuses an update whose If-Match names another revision than the row's.
func ifMatching[T resource](supported bool, update func(*rest.Request, T) (rest.Reply, error)) func(*rest.Request, T) (rest.Reply, error) {
	return func(r *rest.Request, row T) (rest.Reply, error) {
		text, constrained := strings.CutPrefix(r.Header.Get("If-Match"), "revision_number=")
		wanted, err := strconv.Atoi(text)
		switch current := row.attributes().Revision; {
		case !constrained:
		case !supported:
			return rest.Reply{}, badIfMatch("This server does not support constraining operations based on revision numbers")
		case err != nil:
			return rest.Reply{}, badIfMatch("Revision number etag must be in the format of revision_number=<int>")
		case wanted != current:
			return rest.Reply{}, refuse(http.StatusPreconditionFailed, "RevisionNumberConstraintFailed", "Constrained to %d, but current revision is %d", wanted, current)
		}
		return update(r, row)
	}
}

func badIfMatch(why string) error {
	return refuse(http.StatusBadRequest, "BadRequest", "Bad if-match request: %s.", why)
}
