package kubeapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestTroubleReadsEveryPageAndNamesEachPodsFault(t *testing.T) {
	pod := func(name, status string) string {
		return fmt.Sprintf(`{"metadata": {"namespace": "shop", "name": %q}, "status": %s}`, name, status)
	}
	pages := map[string]string{
		"/api/v1/pods": `{"metadata": {"continue": "next"}, "items": [` + pod("fine", `{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}`) + "," +
			pod("unplaced", `{"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": "no room"}]}`) + "]}",
		"/api/v1/podsnext": `{"items": [` + pod("evicted", `{"phase": "Failed", "reason": "Evicted", "message": "low on memory"}`) + "," + pod("init", `{"phase": "Pending",
			"initContainerStatuses": [{"name": "setup", "restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}],
			"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "PodInitializing"}}}]}`) + "]}",
		"/api/v1/events": `{"items": [{"reason": "Old", "lastTimestamp": "2030-01-01T00:00:00Z", "involvedObject": {"kind": "Node", "name": "a"}},
			{"reason": "New", "series": {"count": 4, "lastObservedTime": "2030-01-02T00:00:00.000000Z"}, "involvedObject": {"kind": "Pod", "namespace": "shop", "name": "b"}}]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, pages[r.URL.Path+r.URL.Query().Get("continue")])
	}))
	defer server.Close()
	found, err := connect(t, &rest.Config{Host: server.URL}).Trouble(t.Context())
	var lines []string
	for _, p := range found.Unhealthy {
		lines = append(lines, fmt.Sprintf("%s %s %d %s", p.Name, p.Status, p.Restarts, p.Message))
	}
	for _, w := range found.Warnings {
		lines = append(lines, fmt.Sprintf("%s %s %d", w.Object, w.Reason, w.Count))
	}
	const want = "shop/unplaced Pending 0 no room|shop/evicted Evicted 0 low on memory|shop/init CrashLoopBackOff 3 container setup exited with status 137 (OOMKilled)|pod shop/b New 4|node a Old 1"
	if got := strings.Join(lines, "|"); err != nil || found.Pods != 4 || got != want {
		t.Errorf("%v, %d pods:\n got %s\nwant %s", err, found.Pods, got, want)
	}
}
