package sandbox

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

func TestProfilesReachTheDaemonAndLeaveNoFiles(t *testing.T) {
	s := newSandbox(t)
	status, err := s.Up(t.Context(), Options{NoNodes: true, Profiles: []string{"private-ca", " Bastion", "bastion"}}, io.Discard)
	check(t, err)
	if text := status.String(); status.State != Running || !strings.Contains(text, "https://") || !strings.Contains(text, "--profile bastion,private-ca") {
		t.Errorf("the status is:\n%s", text)
	}
	clouds, err := os.ReadFile(status.CloudsFile)
	check(t, err)
	for _, name := range []string{api.CAFile, api.BastionKeyFile} {
		if !s.runDir().has(name) || !strings.Contains(string(clouds), s.runDir().path(name)) {
			t.Errorf("%s is missing, or clouds.yaml does not name it", name)
		}
	}
	_, err = s.Up(t.Context(), Options{NoNodes: true, Profiles: []string{"bastion", "private-ca"}}, io.Discard)
	check(t, err)
	_, err = s.Up(t.Context(), Options{NoNodes: true}, io.Discard)
	wantError(t, err, "already running with other options")
	kill(t, s)
	check(t, s.Down(t.Context(), io.Discard))
	wantFiles(t, s.Home)
}

func TestFaultsSpareTheControlChannel(t *testing.T) {
	s := newSandbox(t)
	status, _ := up(t, s)
	answer := func() int {
		response, err := record{}.client().Get(status.URL + "/identity/v3")
		check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	_, err := s.Inject(t.Context(), api.Fault{Kind: api.Fault503, Service: "manila"})
	if wantError(t, err, `no service "manila"`); !errors.As(err, new(OptionsError)) {
		t.Errorf("%v is not the user's mistake", err)
	}
	_, err = s.Inject(t.Context(), api.Fault{Kind: api.Fault503, Method: "get", Times: 5})
	check(t, err)
	wantState(t, s, Running)
	during := answer()
	faults, err := s.Faults(t.Context())
	check(t, err)
	if got := strings.Join(strings.Fields(faults.String()), " "); got != "KIND HITS RATE SEED FIRED 503 GET 1 0 1 of 5" {
		t.Errorf("the faults are:\n%s", faults)
	}
	_, err = s.ClearFaults(t.Context())
	check(t, err)
	if got := []int{during, answer()}; !slices.Equal(got, []int{http.StatusServiceUnavailable, http.StatusOK}) {
		t.Errorf("with the fault and after it, the cloud answered %v", got)
	}
}
