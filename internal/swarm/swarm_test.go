package swarm

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/swarm/dockerd"
)

// daemon answers pings with an API version, and everything else with handle.
func daemon(t *testing.T, version string, handle http.HandlerFunc) *API {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Api-Version", version); r.URL.Path != "/_ping" {
			handle(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return &API{client: server.Client(), base: server.URL}
}

func TestTheAPIVersionIsTheNewestThatBothKnow(t *testing.T) {
	for version, want := range map[string]string{"1.41": "/v1.41/info", "1.52": "/v1.52/info", "1.100": fmt.Sprintf("/v1.%d/info", newestMinor)} {
		var asked string
		api := daemon(t, version, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) })
		if err := api.get(t.Context(), "/info", &asked); err != nil || asked != want {
			t.Errorf("a daemon of %s was asked for %q: %v", version, asked, err)
		}
	}
}

func TestOnlyTheDaemonsOwnTroubleIsTriedAgain(t *testing.T) {
	for status, transient := range map[int]bool{400: false, 404: false, 409: false, 500: true, 503: true} {
		err := daemon(t, "1.41", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"message": "the reason"}`, status)
		}).get(t.Context(), "/nodes", nil)
		if err == nil || !strings.Contains(err.Error(), "the reason") || failure.Is(err, failure.Transient) != transient {
			t.Errorf("%d gives %v", status, err)
		}
	}
}

func TestNodesAreNamedAfterTheirServers(t *testing.T) {
	nodes, err := daemon(t, "1.41", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[
			{"Description": {"Hostname": "a.novalocal"}, "Status": {"State": "ready"}},
			{"Description": {"Hostname": "a"}, "Status": {"State": "down"}},
			{"Description": {"Hostname": "b"}, "Status": {"State": "ready"}, "Spec": {"Role": "manager"}, "ManagerStatus": {"Reachability": "unreachable"}}]`)
	}).Nodes(t.Context())
	if err != nil || len(nodes) != 2 || !nodes["a"].Ready || nodes["b"].Ready || nodes["b"].Reason == "" {
		t.Errorf("got %+v, %v", nodes, err)
	}
}

func TestANamesakeIsNotTakenForAnOldNode(t *testing.T) {
	m := Machine{Node: spec.Node{Server: "demo-node-1", Pool: "default"}, Host: func() dockerd.Host { return dockerd.Host{Address: netip.MustParseAddr("10.0.0.5")} }}
	var n swarmNode
	n.Description.Hostname, n.Status.Addr = m.Server, "10.0.0.99"
	if m.was(n) {
		t.Error("a name alone was enough")
	}
	if n.Status.Addr = "10.0.0.5"; !m.was(n) {
		t.Error("the name and the address were not enough")
	}
}
