package kubeapi

import (
	"context"
	"path"
	"regexp"
	"strings"
)

// DeprecatedAPI is a deprecated API that some client has called.
type DeprecatedAPI struct {
	// Name is, for example, "storage.k8s.io/v1beta1 volumeattributesclasses".
	Name string
	// RemovedIn is the release that no longer serves it, such as 1.37. It is empty if none is planned.
	RemovedIn string
}

// DeprecatedAPIs lists the deprecated APIs that clients have called on this API server since it started.
func (a *Client) DeprecatedAPIs(ctx context.Context) ([]DeprecatedAPI, error) {
	metrics, err := a.Core.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return nil, Classify(err)
	}
	return parseDeprecatedAPIs(string(metrics)), nil
}

// parseDeprecatedAPIs reads one metric of a page that has many thousands. Its labels are names and versions, which need no escaping.
func parseDeprecatedAPIs(metrics string) (called []DeprecatedAPI) {
	label := regexp.MustCompile(`(\w+)="([^"]*)"`)
	for line := range strings.Lines(metrics) {
		if !strings.HasPrefix(line, "apiserver_requested_deprecated_apis{") {
			continue
		}
		labels := map[string]string{}
		for _, pair := range label.FindAllStringSubmatch(line, -1) {
			labels[pair[1]] = pair[2]
		}
		name := path.Join(labels["group"], labels["version"]) + " " + path.Join(labels["resource"], labels["subresource"])
		called = append(called, DeprecatedAPI{Name: name, RemovedIn: labels["removed_release"]})
	}
	return called
}
