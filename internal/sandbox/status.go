package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"example.com/kcl/internal/sandbox/api"
)

// State is how a sandbox is doing.
type State string

// The states of a sandbox.
const (
	Stopped  State = "stopped"
	Starting State = "starting"
	Running  State = "running"
	// Unreachable is a live daemon that does not answer: it hangs, or is in another network namespace.
	Unreachable State = "unreachable"
	// Crashed is a daemon that ended without cleaning up.
	Crashed State = "crashed"
)

// Status describes a sandbox. Fields that do not apply to its state are empty.
type Status struct {
	State      State    `json:"state"`
	Home       string   `json:"home"`
	PID        int      `json:"pid,omitempty"`
	URL        string   `json:"url,omitempty"`
	Options    *Options `json:"options,omitempty"`
	CloudsFile string   `json:"cloudsFile,omitempty"`
	LogFile    string   `json:"logFile,omitempty"`
}

// Status looks at the sandbox and changes nothing.
func (s Sandbox) Status(ctx context.Context) (Status, error) {
	f := s.runDir()
	alive, err := f.alive()
	if err != nil {
		return Status{}, err
	}
	if !alive && f.has(recordFile) {
		return Status{State: Crashed, Home: s.Home, LogFile: f.path(logFile)}, nil
	}
	if !alive {
		return Status{State: Stopped, Home: s.Home}, nil
	}
	r, err := f.readRecord()
	if err != nil {
		return Status{}, err
	}
	status := Status{State: Starting, Home: s.Home, PID: r.PID, LogFile: f.path(logFile)}
	if r.URL != "" {
		status.State, status.URL, status.Options, status.CloudsFile = Unreachable, r.URL, &r.Options, f.path(cloudsFile)
	}
	if r.answers(ctx) {
		status.State = Running
	}
	return status, nil
}

// Projects returns the project IDs of the sandbox that is running, or has ended without Down.
func (s Sandbox) Projects() []string {
	ids, _ := os.ReadFile(s.runDir().path(projectsFile)) // With no file there are none.
	return strings.Fields(string(ids))
}

// Resources is what exists in a sandbox.
type Resources []api.Resource

// Resources lists what exists in every project of the running sandbox.
func (s Sandbox) Resources(ctx context.Context) (Resources, error) {
	r, err := s.running()
	if err != nil {
		return nil, err
	}
	return r.resources(ctx)
}

// Env returns the shell commands that point OpenStack clients at the running sandbox.
func (s Sandbox) Env() (string, error) {
	if _, err := s.running(); err != nil {
		return "", err
	}
	return fmt.Sprintf("export OS_CLIENT_CONFIG_FILE=%s\nexport OS_CLOUD=%s\n",
		shellQuote(s.runDir().path(cloudsFile)), shellQuote(api.MemberCloud)), nil
}

// running returns the record of a daemon that lives and has finished starting.
func (s Sandbox) running() (record, error) {
	alive, err := s.runDir().alive()
	if err != nil {
		return record{}, err
	}
	if !alive {
		return record{}, fmt.Errorf("no sandbox is running in %s; start one with `kcl sandbox up`, "+
			"or run as the user and with the KCL_SANDBOX_HOME that started yours", s.Home)
	}
	r, err := s.runDir().readRecord()
	if err == nil && r.URL == "" {
		err = errors.New("the sandbox is still starting; try again in a moment, or run `kcl sandbox down`")
	}
	return r, err
}
