package nova

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

func (s *serverService) act(r *rest.Request, srv *server) (rest.Reply, error) {
	var body map[string]json.RawMessage
	if err := json.Unmarshal(r.Payload, &body); err != nil || len(body) != 1 {
		return rest.Reply{}, rest.BadRequest("Malformed request body")
	}
	for name, h := range map[string]serverHandler{
		"os-stop": s.stopServer, "os-start": s.startServer, "reboot": s.rebootServer,
		"os-getConsoleOutput": s.showConsole, "lock": setLock(true), "unlock": setLock(false),
		"forceDelete": s.forceDeleteServer, "restore": s.restoreServer, "shelve": s.shelveServer, "unshelve": s.unshelveServer,
	} {
		if _, ok := body[name]; ok {
			return h(r, srv)
		}
	}
	return rest.Reply{}, rest.BadRequest("There is no such action: %s", r.Payload)
}

func (srv *server) checkLock(r *rest.Request) error {
	if srv.locked && !r.Caller.Admin {
		return rest.Conflict("Instance %s is locked", srv.id)
	}
	return nil
}

// permits refuses an action unless the server is unlocked, idle and in one of the given states.
func (srv *server) permits(r *rest.Request, action string, states ...string) error {
	if !slices.Contains(states, srv.state) {
		return rest.Conflict("Cannot '%s' instance %s while it is in vm_state %s", action, srv.id, srv.state)
	}
	if srv.task != nil {
		return rest.Conflict("Cannot '%s' instance %s while it is in task_state %s", action, srv.id, srv.task.name)
	}
	return srv.checkLock(r)
}

func setLock(locked bool) serverHandler {
	return func(_ *rest.Request, srv *server) (rest.Reply, error) {
		srv.locked = locked
		return rest.Accepted(nil)
	}
}

func (s *serverService) deleteServer(r *rest.Request, srv *server) (rest.Reply, error) {
	if err := srv.checkLock(r); err != nil {
		return rest.Reply{}, err
	}
	switch {
	case srv.taskName() == taskDelete:
	case s.state.config.SoftDelete && !srv.launched.IsZero():
		s.tasks.softDelete(srv)
	default:
		s.tasks.destroy(srv)
	}
	return rest.NoContent()
}

func (s *serverService) forceDeleteServer(r *rest.Request, srv *server) (rest.Reply, error) {
	if err := srv.checkLock(r); err != nil {
		return rest.Reply{}, err
	}
	if srv.taskName() != taskDelete {
		s.tasks.destroy(srv)
	}
	return rest.Accepted(nil)
}

func (s *serverService) restoreServer(r *rest.Request, srv *server) (rest.Reply, error) {
	if err := srv.permits(r, "restore", stateSoftDeleted); err != nil {
		return rest.Reply{}, err
	}
	s.tasks.powerCycle(srv, taskRestore)
	return rest.Accepted(nil)
}

func (s *serverService) stopServer(r *rest.Request, srv *server) (rest.Reply, error) {
	if err := srv.permits(r, "stop", stateActive); err != nil {
		return rest.Reply{}, err
	}
	s.tasks.powerOff(srv)
	return rest.Accepted(nil)
}

func (s *serverService) startServer(r *rest.Request, srv *server) (rest.Reply, error) {
	if err := srv.permits(r, "start", stateStopped); err != nil {
		return rest.Reply{}, err
	}
	s.tasks.powerCycle(srv, taskPowerOn)
	return rest.Accepted(nil)
}

func (s *serverService) shelveServer(r *rest.Request, srv *server) (rest.Reply, error) {
	if err := srv.permits(r, "shelve", stateActive, stateStopped); err != nil {
		return rest.Reply{}, err
	}
	s.tasks.shelve(srv)
	return rest.Accepted(nil)
}

func (s *serverService) unshelveServer(r *rest.Request, srv *server) (rest.Reply, error) {
	if err := srv.permits(r, "unshelve", stateShelved); err != nil {
		return rest.Reply{}, err
	}
	s.tasks.powerCycle(srv, taskUnshelve)
	return rest.Accepted(nil)
}

func (s *serverService) rebootServer(r *rest.Request, srv *server) (rest.Reply, error) {
	var in struct {
		Type string `json:"type"`
	}
	if err := r.Decode("reboot", &in); err != nil {
		return rest.Reply{}, err
	}
	name, states := taskReboot, []string{stateActive}
	switch strings.ToUpper(in.Type) {
	case "SOFT":
	case "HARD":
		name, states = taskHardReboot, append(states, stateStopped)
		if !srv.launched.IsZero() {
			states = append(states, stateError)
		}
	default:
		return rest.Reply{}, invalidField("type", in.Type, "is not one of ['HARD', 'SOFT']")
	}
	if err := srv.permits(r, "reboot", states...); err != nil {
		return rest.Reply{}, err
	}
	s.tasks.powerCycle(srv, name)
	return rest.Accepted(nil)
}

func (s *serverService) showConsole(r *rest.Request, srv *server) (rest.Reply, error) {
	var in struct {
		Length json.Number `json:"length"`
	}
	if err := r.Decode("os-getConsoleOutput", &in); err != nil {
		return rest.Reply{}, err
	}
	if srv.launched.IsZero() || srv.task != nil {
		return rest.Reply{}, rest.Conflict("Instance %s is not ready", srv.id)
	}
	if srv.flavor.bareMetal {
		return rest.Reply{}, notSupported()
	}
	output, err := s.state.config.Driver.Console(srv.id)
	if err != nil {
		return rest.Reply{}, fmt.Errorf("read the console of server %s: %w", srv.id, err)
	}
	if length, err := strconv.Atoi(in.Length.String()); err == nil && length >= 0 {
		lines := slices.Collect(bytes.Lines(output))
		output = bytes.Join(lines[max(0, len(lines)-length):], nil)
	}
	return rest.OK(rest.Object{"output": string(output)})
}
