package spec

import (
	"strconv"
	"strings"
)

// DefaultSurge replaces pools of up to ten nodes one node at a time, and larger pools in about ten batches.
const DefaultSurge = "10%"

// SurgeFix says how to write a value that SurgeOf accepts.
const SurgeFix = "Write a number of nodes, such as 5, or a percentage of the pool up to 100%, such as 25%."

// SurgeOf returns how many extra nodes a maxSurge value allows in a pool of that size. A percentage is rounded up.
func SurgeOf(maxSurge string, poolSize int) (nodes int, valid bool) {
	digits, isPercentage := strings.CutSuffix(maxSurge, "%")
	number, err := strconv.ParseUint(digits, 10, 16)
	switch {
	case err != nil:
		return 0, false
	case isPercentage:
		return (int(number)*poolSize + 99) / 100, number <= 100
	}
	return int(number), true
}
