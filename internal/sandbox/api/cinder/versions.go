package cinder

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

// maxVersion is the minor number of the Zed release's newest microversion.
const maxVersion = 70

const versionHeader = "OpenStack-API-Version"

func listVersions(status int) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		return rest.Reply{Status: status, Body: rest.Object{"versions": []rest.Object{{
			"id": "v3.0", "status": "CURRENT", "links": selfLinks(r, "/"),
			"min_version": "3.0", "version": fmt.Sprintf("3.%d", maxVersion),
		}}}}, nil
	}
}

func requestedVersion(r *rest.Request) (int, error) {
	text, ok := strings.CutPrefix(r.Header.Get(versionHeader), "volume ")
	if !ok {
		return 0, nil
	}
	if text == "latest" {
		return maxVersion, nil
	}
	majorText, minorText, _ := strings.Cut(text, ".")
	major, majorErr := strconv.Atoi(majorText)
	minor, minorErr := strconv.Atoi(minorText)
	if majorErr != nil || minorErr != nil {
		return 0, rest.BadRequest("API Version String %s is of invalid format. Must be of format MajorNum.MinorNum.", text)
	}
	if major != 3 || minor < 0 || minor > maxVersion {
		return 0, rest.Errorf(http.StatusNotAcceptable,
			"Version %s is not supported by the API. Minimum is 3.0 and maximum is 3.%d.", text, maxVersion)
	}
	return minor, nil
}

func negotiate(r *rest.Request) error {
	minor, err := requestedVersion(r)
	if err == nil {
		r.ReplyHeader.Set(versionHeader, fmt.Sprintf("volume 3.%d", minor))
	}
	return err
}

// atLeast reports whether the request asks for microversion 3.minor or a later one.
func atLeast(r *rest.Request, minor int) bool {
	requested, err := requestedVersion(r)
	return err == nil && requested >= minor
}
