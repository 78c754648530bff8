package kube

import (
	"slices"
	"testing"
	"time"

	"example.com/kcl/internal/kube/kubeadm"
)

func TestWhatAComponentsLogLeadsTo(t *testing.T) {
	const interval = 20 * time.Second
	apiServer, scheduler := kubeadm.APIServer(), kubeadm.Components()[2]
	silent := slices.Repeat([]string{"0\nshutting down"}, 6)
	for _, c := range []struct {
		name      string
		component kubeadm.Component
		logs      []string
		// want has a character for each log: the wait continues (.), the kubelet is restarted (R), or the wait fails (F).
		want string
	}{
		{"an API server is not replaced", apiServer, silent, "...R.."},
		{"an API server starts slowly", apiServer, []string{"0\na", "0\na", "0\na", "0\nb", "0\nb", "0\nc"}, "......"},
		{"its log has been removed with its container", apiServer, make([]string, 6), "...R.."},
		{"another component is quiet", scheduler, silent, "......"},
		{"it keeps exiting", scheduler, []string{"0\nError", "1\nError", "2\nError"}, "..F"},
		{"it is restarted for no error", scheduler, []string{"0\nready", "1\nready", "2\nready"}, "..."},
		{"it had backed off before the wait", scheduler, []string{"5\nError", "5\nError", "6\nError", "7\nError"}, "R..F"},
		{"a new pod counts from zero", scheduler, []string{"2\nError", "0\nError", "2\nError"}, "..F"},
	} {
		s, got := newSupervisor(Machine{}, c.component), ""
		for i, log := range c.logs {
			switch needsRestart, err := s.review(log, time.Unix(0, 0).Add(time.Duration(i)*interval)); {
			case err != nil:
				got += "F"
			case needsRestart:
				got += "R"
				s.kubeletRestarted()
			default:
				got += "."
			}
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
