package node

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"example.com/kcl/internal/failure"
)

const unitProperties = "Id,ActiveState,NRestarts,Job,Requires,Result,ExecMainStatus,InactiveExitTimestampMonotonic,ConditionTimestampMonotonic"

func (h *sshHost) UnitStates(ctx context.Context, names []string) ([]UnitState, error) {
	var out strings.Builder
	err := h.Exec(ctx, append([]string{"systemctl", "show", "--property=" + unitProperties, "--"}, names...), nil, &out)
	if exited(err) {
		// Early in a boot, D-Bus may not answer yet.
		return nil, failure.New(failure.Transient, "query systemd on %s: %w", h.Name, err)
	} else if err != nil {
		return nil, err
	}
	var units []UnitState
	for block := range strings.SplitSeq(strings.TrimSpace(out.String()), "\n\n") {
		properties := map[string]string{}
		for line := range strings.Lines(block) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			properties[key] = value
		}
		units = append(units, unitState(properties))
	}
	if len(units) != len(names) {
		return nil, fmt.Errorf("systemd on %s described %d of %d units", h.Name, len(units), len(names))
	}
	return units, nil
}

func unitState(properties map[string]string) UnitState {
	restarts, _ := strconv.Atoi(properties["NRestarts"]) // Only services have this property.
	return UnitState{
		Name: properties["Id"], ActiveState: properties["ActiveState"], HasJob: properties["Job"] != "", Restarts: restarts,
		Requires: strings.Fields(properties["Requires"]), Result: properties["Result"], ExitStatus: properties["ExecMainStatus"],
		NeverStarted: properties["InactiveExitTimestampMonotonic"] == "0" && properties["ConditionTimestampMonotonic"] == "0",
	}
}
