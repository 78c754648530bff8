package lifecycle

import (
	"time"

	"example.com/kcl/internal/failure"
)

// bootTimeout is how long a server that is ACTIVE may take to answer SSH.
// Bare metal is ACTIVE once it is switched on, with its firmware's tests still to come.
func (m machine) bootTimeout() time.Duration {
	if m.BareMetal() {
		return 40 * time.Minute
	}
	return 10 * time.Minute
}

// contactAdvice says where to look when a node does not answer.
func (m machine) contactAdvice(reach string) string {
	if m.BareMetal() {
		return "Ask the cloud's operator whether the machine has booted and is on the nodes' network, and check that " + reach
	}
	return "See `kcl logs " + m.Name + " --console`, and check that " + reach
}

func (m machine) noConsole() error {
	return failure.New(failure.Failed, "%s is bare metal, of which Nova keeps no console log", m.Name).
		WithFix("Leave out --console for its journal. Its screen is for the cloud's operator to see.")
}
