package nova

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

// Microversions, by their minor number.
const (
	minVersion = 1
	// commonHeaderVersion is the first whose Nova knows versionHeader.
	commonHeaderVersion = 27
)

const (
	versionHeader       = "OpenStack-API-Version"
	legacyVersionHeader = "X-OpenStack-Nova-API-Version"
)

// versionService serves the version documents and negotiates microversions.
type versionService struct {
	// newest is the minor number of the newest microversion.
	newest int
}

func (s *versionService) versionDocument(r *rest.Request) rest.Object {
	return rest.Object{
		"id": "v2.1", "status": "CURRENT", "links": selfLinks(r, "/"),
		"min_version": fmt.Sprintf("2.%d", minVersion), "version": fmt.Sprintf("2.%d", s.newest),
	}
}

func (s *versionService) listVersions(r *rest.Request) (rest.Reply, error) {
	return rest.OK(rest.Object{"versions": []rest.Object{s.versionDocument(r)}})
}

func (s *versionService) showVersion(r *rest.Request) (rest.Reply, error) {
	return rest.OK(rest.Object{"version": s.versionDocument(r)})
}

func parseMinor(version string) (minor int, ok bool) {
	text, ok := strings.CutPrefix(version, "2.")
	minor, err := strconv.Atoi(text)
	return minor, ok && err == nil && minor >= minVersion
}

func mustParseMinor(version string) int {
	minor, ok := parseMinor(version)
	if !ok {
		panic(fmt.Sprintf("nova: %q is not a microversion such as 2.93", version))
	}
	return minor
}

func (s *versionService) requestedVersion(r *rest.Request) (int, error) {
	text, ok := strings.CutPrefix(r.Header.Get(versionHeader), "compute ")
	if !ok || s.newest < commonHeaderVersion {
		text = r.Header.Get(legacyVersionHeader)
	}
	switch text {
	case "":
		return minVersion, nil
	case "latest":
		return s.newest, nil
	}
	majorText, minorText, _ := strings.Cut(text, ".")
	major, majorErr := strconv.Atoi(majorText)
	minor, minorErr := strconv.Atoi(minorText)
	if majorErr != nil || minorErr != nil {
		return 0, rest.BadRequest("API Version String %s is of invalid format. Must be of format MajorNum.MinorNum.", text)
	}
	if major != 2 || minor < minVersion || minor > s.newest {
		return 0, rest.Errorf(http.StatusNotAcceptable,
			"Version %s is not supported by the API. Minimum is 2.%d and maximum is 2.%d.", text, minVersion, s.newest)
	}
	return minor, nil
}

// negotiate refuses a microversion that is not served, and sets Nova's own reply headers.
func (s *versionService) negotiate(r *rest.Request) error {
	r.ReplyHeader.Set("X-Compute-Request-Id", r.ReplyHeader.Get(rest.RequestIDHeader))
	minor, err := s.requestedVersion(r)
	if err != nil {
		return err
	}
	if s.newest >= commonHeaderVersion {
		r.ReplyHeader.Set(versionHeader, fmt.Sprintf("compute 2.%d", minor))
	}
	r.ReplyHeader.Set(legacyVersionHeader, fmt.Sprintf("2.%d", minor))
	return nil
}

// atLeast reports whether negotiate settled on microversion 2.minor or a later one.
func atLeast(r *rest.Request, minor int) bool {
	settled, ok := parseMinor(r.ReplyHeader.Get(legacyVersionHeader))
	return ok && settled >= minor
}

// since hides a route from microversions before 2.minor.
func since(minor int, h rest.Handler) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		if !atLeast(r, minor) {
			return rest.Reply{}, rest.NotFound("The resource could not be found.")
		}
		return h(r)
	}
}
