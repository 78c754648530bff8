package neutron

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

// maxText is the longest name, description or tag.
const maxText = 255

// standard holds the attributes that every resource has.
type standard struct {
	ID          string    `json:"id"`
	Name        string    `json:"name"`
	Description string    `json:"description"`
	ProjectID   string    `json:"project_id"`
	TenantID    string    `json:"tenant_id"`
	Tags        []string  `json:"tags"`
	Revision    int       `json:"revision_number"`
	CreatedAt   time.Time `json:"created_at"`
	UpdatedAt   time.Time `json:"updated_at"`
}

// resource is any row. Its JSON encoding is what the API shows.
type resource interface{ attributes() *standard }

func (s *standard) attributes() *standard { return s }

func newStandard(projectID, name string) standard {
	now := time.Now().UTC().Truncate(time.Second)
	return standard{
		ID: uuid.NewString(), Name: name, ProjectID: projectID, TenantID: projectID,
		Tags: []string{}, Revision: 1, CreatedAt: now, UpdatedAt: now,
	}
}

func (s *standard) touch() {
	s.Revision++
	s.UpdatedAt = time.Now().UTC().Truncate(time.Second)
}

// labels is the part of a request that every resource understands.
type labels struct {
	Name        *string `json:"name"`
	Description *string `json:"description"`
}

func (l labels) check() error {
	for attribute, text := range map[string]*string{"name": l.Name, "description": l.Description} {
		if text != nil && utf8.RuneCountInString(*text) > maxText {
			return rest.BadRequest("Invalid input for %s. Reason: '%s' exceeds maximum length of %d.", attribute, *text, maxText)
		}
	}
	return nil
}

func (l labels) apply(s *standard) {
	assign(&s.Name, l.Name)
	assign(&s.Description, l.Description)
}

// creation is the part of a create request that every resource understands.
type creation struct {
	labels
	ProjectID string `json:"project_id"`
	TenantID  string `json:"tenant_id"`
}

func (c creation) standard(caller rest.Caller) (standard, error) {
	project := cmp.Or(c.ProjectID, c.TenantID, caller.ProjectID)
	if !caller.Owns(project) {
		return standard{}, rest.BadRequest(
			"Specifying 'project_id' or 'tenant_id' other than the authenticated project in request requires admin privileges")
	}
	s := newStandard(project, "")
	c.apply(&s)
	return s, c.check()
}

// decode reads a resource's attributes, and refuses those that target does not have.
func decode(raw json.RawMessage, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(target)
	if err == nil {
		return nil
	}
	name, unknown := strings.CutPrefix(err.Error(), "json: unknown field ")
	switch {
	case !unknown:
		return rest.BadRequest("Invalid input. Reason: %v.", err)
	case name == `"tags"`:
		return rest.BadRequest("Attribute 'tags' not allowed in POST")
	}
	return rest.BadRequest("Unrecognized attribute(s) '%s'", strings.Trim(name, `"`))
}

// assign copies an attribute if the request held it.
func assign[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}

// optional is an attribute for which null means something other than leaving it out.
type optional[T any] struct {
	given bool
	// value is the zero value for null.
	value T
}

func (o *optional[T]) UnmarshalJSON(data []byte) error {
	o.given = true
	return json.Unmarshal(data, &o.value)
}

// nullable is a string that the API shows as null when it is empty.
type nullable string

func (n nullable) MarshalJSON() ([]byte, error) { return json.Marshal(rest.Nullable(string(n))) }
