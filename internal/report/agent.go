package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	"example.com/kcl/internal/health"
	"example.com/kcl/internal/status"
)

func agentRows(s status.Status) (rows [][]string) {
	if s.Agent != nil {
		rows = append(rows, []string{"Agent", s.Agent.String()})
	}
	var pools []string
	for _, pool := range s.Autoscaled {
		pools = append(pools, pool.String())
	}
	if len(pools) > 0 {
		rows = append(rows, []string{"Autoscaled", strings.Join(pools, "; ")})
	}
	return rows
}

// agentEvents writes the last few of the agent's events.
func agentEvents(w io.Writer, agent *health.AgentStatus) {
	const shown = 5
	if agent == nil || len(agent.Events) == 0 {
		return
	}
	rows := [][]string{{"TIME", "AGENT", "MESSAGE"}}
	for _, e := range agent.Events[max(len(agent.Events)-shown, 0):] {
		rows = append(rows, []string{e.Time.Local().Format(time.Stamp), e.Reason, e.Message})
	}
	fmt.Fprintln(w)
	table(w, "", rows)
}
