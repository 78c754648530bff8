package clusterlock

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// Claim says who holds a cluster's lock. The zero value is nobody.
type Claim struct {
	// Run identifies the run. Holder and Operation are shown to people.
	Run, Holder, Operation string
	// Until is by the cloud's clock, so that operators' clocks need not agree.
	Until time.Time
}

func (c Claim) String() string {
	return c.Holder + " (kcl " + c.Operation + ")"
}

// AgentHolder begins the Holder of a claim by the cluster's agent. The name of its node follows.
const AgentHolder = "kcl-agent@"

// IsAgents reports whether the cluster's agent has made the claim.
func (c Claim) IsAgents() bool { return strings.HasPrefix(c.Holder, AgentHolder) }

// HeldError means that another run holds the lock.
type HeldError struct {
	Claim   Claim
	Cluster string
}

func (e *HeldError) Error() string { return e.Claim.String() + " is changing cluster " + e.Cluster }

// lockRecord is the content of the name of the lock's port. The port's description is the owner tag, so that
// every release of kcl finds the port, and deletes it with the cluster.
type lockRecord struct {
	Claim
	state state.Version
	// bid is set on a port that exists only while a run is taking the lock.
	bid bool
}

// name encodes the record within Neutron's limit of 255 characters. Existing clusters depend on this format.
func (r lockRecord) name(cluster string) string {
	words := []string{resource.LockName(cluster), "state=" + cmp.Or(r.state.String(), "none")}
	if r.bid {
		words[1] = resource.LockBid
	}
	if r.Run != "" {
		words = append(words, "run="+r.Run, "until="+r.Until.UTC().Format(time.RFC3339), "for="+word(r.Operation, 24), "by="+word(r.Holder, 64))
	}
	return strings.Join(words, " ")
}

// word escapes a text, and truncates it to fit.
func word(text string, room int) (escaped string) {
	for _, r := range text {
		next := url.PathEscape(string(r))
		if len(escaped)+len(next) > room {
			break
		}
		escaped += next
	}
	return escaped
}

func parseLockRecord(name string) lockRecord {
	fields := map[string]string{}
	for _, word := range strings.Fields(name) {
		key, value, _ := strings.Cut(word, "=")
		fields[key], _ = url.PathUnescape(value) // An unreadable value counts as empty.
	}
	until, _ := time.Parse(time.RFC3339, fields["until"]) // An unreadable time counts as expired.
	return lockRecord{
		Claim: Claim{Run: fields["run"], Holder: fields["by"], Operation: fields["for"], Until: until},
		state: state.ParseVersion(fields["state"]),
	}
}
