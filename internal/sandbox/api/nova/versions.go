package nova

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

// The microversions served, by their minor number: those of the Zed release.
const (
	minVersion = 1
	maxVersion = 93
)

const (
	versionHeader       = "OpenStack-API-Version"
	legacyVersionHeader = "X-OpenStack-Nova-API-Version"
)

func versionDocument(r *rest.Request) rest.Object {
	return rest.Object{
		"id": "v2.1", "status": "CURRENT", "links": selfLinks(r, "/"),
		"min_version": fmt.Sprintf("2.%d", minVersion), "version": fmt.Sprintf("2.%d", maxVersion),
	}
}

func listVersions(r *rest.Request) (rest.Reply, error) {
	return rest.OK(rest.Object{"versions": []rest.Object{versionDocument(r)}})
}

func showVersion(r *rest.Request) (rest.Reply, error) {
	return rest.OK(rest.Object{"version": versionDocument(r)})
}

func requestedVersion(r *rest.Request) (int, error) {
	text, ok := strings.CutPrefix(r.Header.Get(versionHeader), "compute ")
	if !ok {
		text = r.Header.Get(legacyVersionHeader)
	}
	switch text {
	case "":
		return minVersion, nil
	case "latest":
		return maxVersion, nil
	}
	majorText, minorText, _ := strings.Cut(text, ".")
	major, majorErr := strconv.Atoi(majorText)
	minor, minorErr := strconv.Atoi(minorText)
	if majorErr != nil || minorErr != nil {
		return 0, rest.BadRequest("API Version String %s is of invalid format. Must be of format MajorNum.MinorNum.", text)
	}
	if major != 2 || minor < minVersion || minor > maxVersion {
		return 0, rest.Errorf(http.StatusNotAcceptable,
			"Version %s is not supported by the API. Minimum is 2.%d and maximum is 2.%d.", text, minVersion, maxVersion)
	}
	return minor, nil
}

// negotiate refuses a microversion that is not served, and sets Nova's own reply headers.
func negotiate(r *rest.Request) error {
	r.ReplyHeader.Set("X-Compute-Request-Id", r.ReplyHeader.Get(rest.RequestIDHeader))
	minor, err := requestedVersion(r)
	if err != nil {
		return err
	}
	r.ReplyHeader.Set(versionHeader, fmt.Sprintf("compute 2.%d", minor))
	r.ReplyHeader.Set(legacyVersionHeader, fmt.Sprintf("2.%d", minor))
	return nil
}

// atLeast reports whether the request asks for microversion 2.minor or a later one.
func atLeast(r *rest.Request, minor int) bool {
	requested, err := requestedVersion(r)
	return err == nil && requested >= minor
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
