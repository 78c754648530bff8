package fakehost

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/node"
)

const (
	// StartTime is how long a daemon is unavailable when it starts. It is above zero so that restarts on several machines overlap.
	StartTime = 40 * time.Millisecond

	unitDirectory = "/etc/systemd/system/"
	sshUnit       = "ssh.service"

	inactive, activating, active, failed = "inactive", "activating", "active", "failed"
)

// Systemd runs a machine's units by their files: dependencies, order, conditions, and the spread of stops and restarts.
// The World plays the processes, except for the simple commands in /bin.
type Systemd struct {
	machine *Machine
	units   map[string]*unit
	enabled map[string]bool
	// queue holds the units that have a start job.
	queue   []*unit
	journal []node.Entry
	// changes counts the jobs and the changes of state.
	changes int
	// parsed holds the units' settings, as of parsedFrom.
	parsed     map[string]settings
	parsedFrom int
}

type unit struct {
	name, state string
	// tried is set once a start job has come as far as the unit's conditions.
	tried bool
	// spawnAt is when the process of an activating unit begins to work.
	spawnAt     time.Time
	invocations int
}

// settings holds the values of a unit and its drop-ins, by name. It is nil for a unit that has no file.
type settings map[string][]string

func (s settings) words(name string) []string { return strings.Fields(strings.Join(s[name], " ")) }

func (s settings) last(name string) string { return append([]string{""}, s[name]...)[len(s[name])] }

func newSystemd(m *Machine) *Systemd {
	return &Systemd{machine: m, units: map[string]*unit{}, enabled: map[string]bool{}}
}

func (s *Systemd) unit(name string) *unit {
	if s.units[name] == nil {
		s.units[name] = &unit{name: name, state: inactive}
	}
	return s.units[name]
}

// settings reads a unit's files again whenever any unit's have changed. Real systemd needs a daemon-reload for that.
func (s *Systemd) settings(name string) settings {
	disk := s.machine.Disk
	if s.parsed == nil || s.parsedFrom != disk.unitWrites {
		s.parsed, s.parsedFrom = map[string]settings{sshUnit: {}}, disk.unitWrites
		for _, file := range disk.List(unitDirectory) {
			owner, _, dropIn := strings.Cut(strings.TrimPrefix(file, unitDirectory), ".d/")
			if !dropIn {
				s.parsed[owner] = settings{}
			}
			// The paths are sorted, so a unit's own file comes before its drop-ins.
			if s.parsed[owner] != nil && (!dropIn || path.Ext(file) == ".conf") {
				s.parsed[owner].add(disk.Read(file))
			}
		}
	}
	if template, _, isInstance := strings.Cut(name, "@"); isInstance {
		name = template + "@" + path.Ext(name)
	}
	return s.parsed[name]
}

func (s settings) add(text string) {
	for line := range strings.Lines(text) {
		if name, value, found := strings.Cut(strings.TrimSpace(line), "="); found && name[0] != '#' {
			s[name] = append(s[name], value)
		}
	}
}

func (s *Systemd) state(name string) node.UnitState {
	u := s.unit(name)
	state := node.UnitState{
		Name: name, ActiveState: u.state, HasJob: slices.Contains(s.queue, u), Requires: s.settings(name).words("Requires"),
		NeverStarted: !u.tried, Result: "success", ExitStatus: "0",
	}
	if u.state == failed {
		state.Result, state.ExitStatus = "exit-code", "1"
	}
	return state
}

// Active reports whether a unit is running and ready.
func (s *Systemd) Active(name string) bool {
	return s.units[name] != nil && s.units[name].state == active
}

// Starting reports whether a unit has a start job.
func (s *Systemd) Starting(name string) bool { return slices.Contains(s.queue, s.units[name]) }

func (s *Systemd) boot() {
	s.Start(sshUnit)
	for _, name := range slices.Sorted(maps.Keys(s.enabled)) {
		if s.enabled[name] {
			s.Start(name)
		}
	}
}

func (s *Systemd) halt() {
	for name := range s.units {
		s.end(name, inactive)
	}
	clear(s.units)
}

// Start queues a start job for a unit, and for those that it wants or requires.
func (s *Systemd) Start(name string) {
	u, settings := s.unit(name), s.settings(name)
	if settings == nil || u.state == active || slices.Contains(s.queue, u) {
		return
	}
	s.queue = append(s.queue, u)
	s.changes++
	for _, other := range slices.Concat(settings.words("Requires"), settings.words("Wants")) {
		s.Start(other)
	}
}

// Stop stops a unit and those that require it. It returns the ones that were running or about to.
func (s *Systemd) Stop(name string) (stopped []string) {
	if s.Active(name) || s.Starting(name) {
		s.end(name, inactive)
		stopped = []string{name}
	}
	for _, other := range slices.Sorted(maps.Keys(s.units)) {
		if slices.Contains(s.settings(other).words("Requires"), name) {
			stopped = append(stopped, s.Stop(other)...)
		}
	}
	return stopped
}

// Crash makes a unit fail, as if its process had exited too often.
func (s *Systemd) Crash(name string) { s.end(name, failed) }

func (s *Systemd) end(name, state string) {
	u := s.unit(name)
	if u.state == active || u.state == activating {
		s.machine.world.StopService(s.machine, name)
	}
	s.finish(u, state)
}

func (s *Systemd) finish(u *unit, state string) {
	u.state, s.queue = state, slices.DeleteFunc(s.queue, func(other *unit) bool { return other == u })
	s.changes++
}

// Advance runs the jobs that can make progress, and reports whether any did.
func (s *Systemd) Advance() bool {
	before := s.changes
	for _, u := range slices.Clone(s.queue) {
		if u.state != activating {
			s.activate(u)
		}
		if u.state == activating && !time.Now().Before(u.spawnAt) {
			s.spawn(u)
		}
	}
	return s.changes != before
}

func (s *Systemd) activate(u *unit) {
	settings := s.settings(u.name)
	if slices.ContainsFunc(settings.words("After"), s.Starting) {
		return
	}
	if slices.ContainsFunc(settings.words("Requires"), func(name string) bool { return s.unit(name).state == failed || s.settings(name) == nil }) {
		s.finish(u, inactive)
		return
	}
	if u.tried = true; !s.conditionsHold(settings["ConditionPathExists"]) {
		s.finish(u, inactive)
		return
	}
	u.state, u.spawnAt = activating, time.Now()
	u.invocations++
	s.changes++
	if settings["ExecStart"] != nil && path.Ext(u.name) == ".service" && settings.last("Type") != "oneshot" {
		u.spawnAt = u.spawnAt.Add(StartTime)
		s.machine.After(StartTime, func() {})
	}
}

// conditionsHold needs every plain condition, and one of those that start with a bar.
func (s *Systemd) conditionsHold(conditions []string) bool {
	var alternatives []bool
	for _, condition := range conditions {
		name := strings.TrimLeft(condition, "|!")
		holds := (name == "/" || s.machine.Disk.Has(name)) != strings.Contains(condition, "!")
		if condition[0] == '|' {
			alternatives = append(alternatives, holds)
		} else if !holds {
			return false
		}
	}
	return alternatives == nil || slices.Contains(alternatives, true)
}

func (s *Systemd) spawn(u *unit) {
	settings := s.settings(u.name)
	switch ready, err := s.execute(u.name, strings.Fields(settings.last("ExecStart"))); {
	case err != nil:
		s.log(u.name, err.Error())
		s.end(u.name, failed)
	case ready && settings.last("Type") == "oneshot" && settings.last("RemainAfterExit") != "yes":
		s.finish(u, inactive)
	case ready:
		s.finish(u, active)
	}
}

func (s *Systemd) execute(name string, command []string) (ready bool, err error) {
	m := s.machine
	switch {
	case name == sshUnit:
		m.hostKey = strings.TrimSpace(m.Disk.Read(hostKeyFile))
		return true, nil
	case len(command) > 0 && path.Dir(command[0]) == "/bin" && command[0] != "/bin/sh":
		return true, s.runLogged(name, command)
	}
	return m.world.StartService(m, name)
}

// runLogged runs a unit's command as root, with its output in the journal.
func (s *Systemd) runLogged(unit string, command []string) error {
	var output strings.Builder
	status := Command{Machine: s.machine, Stdin: io.MultiReader(), Stdout: &output, stderr: &output, root: true, umask: new(fs.FileMode(0o22))}.run(command)
	for line := range strings.Lines(output.String()) {
		s.log(unit, strings.TrimSpace(line))
	}
	return exit(status)
}

func (s *Systemd) log(unit, message string) {
	s.journal = append(s.journal, node.Entry{Unit: unit, Message: message, Time: time.Now()})
}

// control carries out one of systemctl's verbs.
func (s *Systemd) control(verb, name string) error {
	settings := s.settings(name)
	switch running := s.Active(name) || s.Starting(name); verb {
	case "try-reload-or-restart", "try-restart":
		if running && (verb == "try-restart" || settings["ExecReload"] == nil) {
			return s.control("restart", name)
		}
	case "reload":
		if !running || settings["ExecReload"] == nil {
			return errors.New(name + " cannot be reloaded.")
		}
	case "start", "restart":
		if settings == nil {
			return errors.New("Unit " + name + " not found.")
		}
		units := []string{name}
		if verb == "restart" {
			units = append(units, s.Stop(name)...)
		}
		for _, other := range units {
			s.Start(other)
		}
	case "stop":
		s.Stop(name)
	case "reset-failed":
		if u := s.unit(name); u.state == failed {
			u.state = inactive
		}
	case "enable", "disable":
		s.enabled[name] = verb == "enable"
		s.changes++
	default:
		return errors.New("the fake host does not know the verb " + verb)
	}
	return nil
}
