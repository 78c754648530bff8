package fakehost

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/interp"
)

func systemctl(c Command) error {
	m, args := c.Machine, operands(c.Args)
	verb, units := args[0], args[1:]
	switch verb {
	case "daemon-reload", "list-units":
		return nil
	case "reboot":
		m.PowerOff()
		m.PowerOn()
		return nil
	case "show":
		show(c, units[0])
		return nil
	case "is-active":
		if !c.has("--quiet") {
			c.Println(m.Systemd.unit(units[0]).state)
		}
		if !m.Systemd.Active(units[0]) {
			return interp.ExitStatus(3)
		}
		return nil
	}
	verbs := []string{verb}
	if c.has("--now") {
		verbs = append(verbs, map[string]string{"enable": "start", "disable": "stop"}[verb])
	}
	for _, verb := range verbs {
		for _, name := range units {
			if err := m.Systemd.control(verb, name); err != nil {
				return err
			}
		}
	}
	// No time passes in a command, so one that waits sees only the end of the jobs that take none.
	for waiting := !c.has("--no-block"); waiting; {
		waiting = m.Systemd.Advance()
	}
	if (verb == "start" || verb == "restart") && !c.has("--no-block") && m.Systemd.unit(units[0]).state == failed {
		return interp.ExitStatus(1)
	}
	return nil
}

func show(c Command, name string) {
	s, u := c.Machine.Systemd, c.Machine.Systemd.unit(name)
	values := map[string]string{"ActiveState": u.state, "UnitFileState": "disabled", "LoadState": "loaded", "InvocationID": strconv.Itoa(u.invocations)}
	if s.enabled[name] {
		values["UnitFileState"] = "enabled"
	}
	if s.settings(name) == nil {
		values["LoadState"] = "not-found"
	}
	if s.Starting(name) {
		values["Job"] = "1"
	}
	for property := range strings.SplitSeq(c.option("--property")[0], ",") {
		if c.has("--value") {
			c.Println(values[property])
		} else {
			c.Println(property + "=" + values[property])
		}
	}
}

// systemdRun runs a command as a transient unit: at once with --wait, or after a delay with --on-active.
func systemdRun(c Command) error {
	systemd := c.Machine.Systemd
	if delay := c.option("--on-active"); delay != nil {
		seconds, err := strconv.Atoi(delay[0])
		command := c.Args[slices.Index(c.Args, operands(c.Args)[0]):]
		systemd.changes++
		c.Machine.After(time.Duration(seconds)*time.Second, func() {
			_ = systemd.runLogged("run.service", command) // The journal has the output.
		})
		return err
	}
	return systemd.runLogged(c.Args[slices.Index(c.Args, "--unit")+1], c.Args[slices.Index(c.Args, "--")+1:])
}

// journalctl selects by unit and by the number of lines.
func journalctl(c Command) error {
	var selected []map[string]string
	for i, entry := range c.Machine.Systemd.journal {
		if units := c.option("--unit"); units == nil || slices.Contains(units, entry.Unit) {
			selected = append(selected, map[string]string{
				"__CURSOR": strconv.Itoa(i), "__REALTIME_TIMESTAMP": strconv.FormatInt(entry.Time.UnixMicro(), 10),
				"_SYSTEMD_UNIT": entry.Unit, "SYSLOG_IDENTIFIER": entry.Unit, "MESSAGE": entry.Message,
			})
		}
	}
	for _, limit := range c.option("--lines") {
		lines, _ := strconv.Atoi(limit) // kcl passes a number.
		selected = selected[max(len(selected)-lines, 0):]
	}
	for _, entry := range selected {
		if err := json.NewEncoder(c.Stdout).Encode(entry); err != nil {
			return err
		}
	}
	return nil
}
