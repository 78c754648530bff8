package hostcontract

import (
	"context"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
)

const daemon = "[Service]\nExecStart=/bin/sleep 600\n"

// install writes a service, and returns its name.
func (h host) install(name, content string) string {
	h.t.Helper()
	name = unitPrefix + name + ".service"
	h.must(h.Files.PutAndRun(h.t.Context(), []bootstrap.File{bootstrap.UnitFile(name, content)}, "systemctl", "daemon-reload"))
	return name
}

func (h host) show(unit, property string) string {
	h.t.Helper()
	return strings.TrimSpace(h.sudo("systemctl", "show", "--property="+property, "--value", "--", unit))
}

func requirementsSpread(h host) {
	base := h.install("base", daemon)
	dependent := h.install("dependent", "[Unit]\nRequires="+base+"\nAfter="+base+"\n"+daemon)
	h.converge(h.Units.Running(dependent))
	h.must(h.Units.Active(h.t.Context(), base))

	before := h.show(dependent, "InvocationID")
	h.must(h.Units.Restart(h.t.Context(), base))
	if h.converge(h.Units.Running(base, dependent)); h.show(dependent, "InvocationID") == before {
		h.t.Errorf("%s has not restarted with the unit that it requires", dependent)
	}

	h.sudo("systemctl", "stop", base)
	if up, err := h.Units.Up(h.t.Context(), base, dependent); up != nil || err != nil {
		h.t.Errorf("after the stop, %q are up (%v)", up, err)
	}
}

func changedFileRestartsItsUnit(h host) {
	running, stopped := h.install("running", daemon), h.install("stopped", daemon)
	h.converge(h.Units.Running(running))
	before := h.show(running, "InvocationID")
	config := bootstrap.Config{Files: []bootstrap.File{bootstrap.Text(dir+"/settings", "new").Restarts(running, stopped, unitPrefix+"missing.service")}}
	h.converge(func(ctx context.Context) (engine.Verdict, error) { return h.Files.Sync(ctx, config) })
	if h.converge(h.Units.Running(running)); h.show(running, "InvocationID") == before {
		h.t.Errorf("%s has not restarted", running)
	}
	h.wantError(h.Units.Active(h.t.Context(), stopped), "is not running (inactive)")
}

func inactiveUnitsAreReported(h host) {
	ctx := h.t.Context()
	failing := h.install("failing", "[Service]\nType=oneshot\nExecStart=/bin/false\n")
	h.wantError(h.Units.Rerun(ctx, failing), failing+" failed")
	h.wantError(h.Units.Active(ctx, failing), "is not running (failed)")

	skipped := h.install("skipped", "[Unit]\nConditionPathExists="+dir+"/condition\n"+daemon)
	h.must(h.Units.Rerun(ctx, skipped))
	h.wantError(h.Units.Active(ctx, skipped), "is not running (inactive)")
	h.put(bootstrap.Text(dir+"/condition", ""))
	h.converge(h.Units.Running(skipped))

	h.wantError(h.Units.Active(ctx, unitPrefix+"missing.service"), "is not running (inactive)")
}

func transientUnitIsLogged(h host) {
	const unit, line = unitPrefix + "transient.service", "the output of the contract"
	h.wantError(h.Units.Run(h.t.Context(), unit, "sh", "-c", "echo "+line+"; exit 3"), "exited with status 3")
	h.converge(func(ctx context.Context) (engine.Verdict, error) {
		verdict := engine.Wait("the journal to have the unit's output")
		err := h.Journal.Read(ctx, node.Query{Units: []string{unit}, Lines: 20}, func(e node.Entry) error {
			if e.Message == line {
				verdict = engine.Done("")
			}
			return nil
		})
		return verdict, err
	})
}
