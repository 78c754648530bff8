package keystone

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

// accessRule lets an application credential make one kind of call.
type accessRule struct {
	ID      string `json:"id"`
	Service string `json:"service"`
	Method  string `json:"method"`
	Path    string `json:"path"`
	pattern *regexp.Regexp
}

// prepare checks a rule from a request and compiles its path, in which
// "*" and "{name}" stand for one segment and "**" for any number.
func (rule *accessRule) prepare() error {
	methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
	if rule.Service == "" || !slices.Contains(methods, rule.Method) || !strings.HasPrefix(rule.Path, "/") || len(rule.Path) > 225 {
		return rest.BadRequest("Invalid input for field 'access_rules': a rule needs a service, "+
			"one of the methods %v, and a path of at most 225 characters that starts with '/'.", methods)
	}
	quoted := regexp.QuoteMeta(rule.Path)
	quoted = strings.ReplaceAll(quoted, `\*\*`, `.*`)
	quoted = regexp.MustCompile(`\\\*|\\\{[^}]*\}`).ReplaceAllString(quoted, `[^/]+`)
	pattern, err := regexp.Compile("^" + quoted + "$")
	if err != nil {
		return rest.BadRequest("Invalid input for field 'access_rules': %v", err)
	}
	rule.ID, rule.pattern = newID(), pattern
	return nil
}

// allows reports whether the credential's access rules, if it has any, cover a request.
func (c *credential) allows(r *http.Request, service rest.Endpoint) bool {
	// The root is there only because the services share a port, so a rule may leave it out.
	path := strings.TrimPrefix(r.URL.Path, service.Root())
	validating := service == Endpoint() && r.Method == http.MethodGet && path == "/v3/auth/tokens"
	if len(c.rules) == 0 || validating {
		return true
	}
	return slices.ContainsFunc(c.rules, func(rule accessRule) bool {
		return rule.Service == service.Type && rule.Method == r.Method &&
			(rule.pattern.MatchString(path) || rule.pattern.MatchString(r.URL.Path))
	})
}
