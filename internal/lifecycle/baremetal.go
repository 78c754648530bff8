package lifecycle

import "time"

// bootTimeout is how long a server that is ACTIVE may take to answer SSH.
func (m machine) bootTimeout() time.Duration { return 10 * time.Minute }

// contactAdvice says where to look when a node does not answer.
func (m machine) contactAdvice(reach string) string {
	return "See `kcl logs " + m.Name + " --console`, and check that " + reach
}
