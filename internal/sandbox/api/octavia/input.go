package octavia

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/kcl/internal/sandbox/api/rest"
)

const (
	maxText = 255
	maxPort = 65535
)

// labels holds what a user may set on every row.
type labels struct {
	Name         string   `json:"name"`
	AdminStateUp bool     `json:"admin_state_up"`
	Tags         []string `json:"tags"`
}

func newLabels() labels { return labels{AdminStateUp: true, Tags: []string{}} }

func (l *labels) labelled() *labels { return l }

func (l *labels) check() error {
	return cmp.Or(append(rest.Map(l.Tags, func(tag string) error { return checkText("tags", tag) }), checkText("name", l.Name))...)
}

// owner is accepted in every create. A part takes its load balancer's project, whatever this says.
type owner struct {
	ProjectID string `json:"project_id"`
	TenantID  string `json:"tenant_id"`
}

// decode reads a request over the defaults in target. It refuses other attributes, and missing ones.
func decode(raw json.RawMessage, target any, mandatory ...string) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	var given rest.Object
	if err := cmp.Or(json.Unmarshal(raw, &given), decoder.Decode(target)); err != nil {
		if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
			return rest.BadRequest("Unknown attribute for argument: %s", strings.Trim(name, `"`))
		}
		return rest.BadRequest("Invalid input: %v", err)
	}
	for _, name := range mandatory {
		if given[name] == nil {
			return invalidField(name, "None", "Mandatory field missing.")
		}
	}
	return nil
}

// patch applies a request to settings, if check accepts the outcome.
func patch[T any](settings *T, raw json.RawMessage, check func(*T) error) error {
	// The copy goes through JSON because decoding reuses the slices and pointers that it finds.
	var next T
	before, err := json.Marshal(settings)
	if err := cmp.Or(err, json.Unmarshal(before, &next), decode(raw, &next)); err != nil {
		return err
	}
	if err := check(&next); err != nil {
		return err
	}
	*settings = next
	return nil
}

func invalidField(field string, value any, format string, args ...any) error {
	return rest.BadRequest("Invalid input for field/attribute %s. Value: '%v'. "+format, append([]any{field, value}, args...)...)
}

func checkText(field, text string) error {
	if utf8.RuneCountInString(text) > maxText {
		return invalidField(field, text, "Value should have a maximum character requirement of %d", maxText)
	}
	return nil
}

func checkRange(field string, value, least, most int) error {
	switch {
	case value < least:
		return invalidField(field, value, "Value should be greater or equal to %d", least)
	case value > most:
		return invalidField(field, value, "Value should be lower or equal to %d", most)
	}
	return nil
}

func checkChoice(field, value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return invalidField(field, value, "Value should be one of: %s", strings.Join(choices, ", "))
	}
	return nil
}
