package autorepair

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

// watch is a cluster of one control-plane node and five workers, which are all Ready at first.
type watch struct {
	Policy
	*testing.T
	record  state.Cluster
	now     time.Time
	nodes   map[string]Node
	repairs []time.Time
}

func newWatch(t *testing.T) *watch {
	w := &watch{T: t, record: fixture.CreatedWith("autoRepair: true\nworkers: [{count: 5}]"), now: time.Unix(1e9, 0), nodes: map[string]Node{}}
	w.record.Name = "a"
	for i := range 6 {
		w.nodes[fmt.Sprint("a-node-", i)] = Node{Ready: true}
	}
	return w
}

// after lets time pass, and demands the node to repair, if any, and a text among the reasons to decline.
func (w *watch) after(period time.Duration, repair, declined string) {
	w.Helper()
	w.now = w.now.Add(period)
	d, got := w.Decide(w.now, w.record, w.nodes, w.repairs), ""
	if d.Repair != nil {
		got = d.Repair.Name
	}
	if got != repair || !strings.Contains(fmt.Sprint(d.Declined), declined) || declined == "" && len(d.Declined) > 0 {
		w.Errorf("it repairs %q and declines %v, want %q and %q", got, d.Declined, repair, declined)
	}
}

func TestOnlyAnUnbrokenOutageCountsTowardsTheGracePeriod(t *testing.T) {
	w := newWatch(t)
	w.nodes["a-node-2"] = Node{}
	w.after(0, "", "")
	w.nodes["a-node-2"] = Node{Ready: true}
	w.after(4*time.Minute, "", "")
	w.nodes["a-node-2"] = Node{}
	w.after(time.Second, "", "")
	w.nodes["a-node-1"] = Node{}
	w.after(5*time.Minute-time.Second, "", "")
	w.after(time.Hour, "node-2", "")
}

func TestANodeThatStaysDownIsTriedLessAndLessOften(t *testing.T) {
	w := newWatch(t)
	delete(w.nodes, "a-node-1")
	w.after(0, "", "")
	w.after(5*time.Minute, "node-1", "")
	for _, pause := range []time.Duration{5 * time.Minute, 10 * time.Minute, 20 * time.Minute} {
		w.Tried(w.now, "node-1")
		w.after(pause-time.Second, "", "")
		w.after(time.Second, "node-1", "")
	}
}

func TestAHoldOutlivesItsNodeObject(t *testing.T) {
	w := newWatch(t)
	w.nodes["a-node-1"] = Node{Hold: "it is cordoned"}
	w.after(0, "", "")
	delete(w.nodes, "a-node-1")
	w.after(time.Hour, "", "node-1:it is cordoned")
}

func TestWhatStopsEveryRepair(t *testing.T) {
	w := newWatch(t)
	w.nodes["a-node-0"], w.nodes["a-node-1"] = Node{}, Node{}
	w.after(0, "", "")
	w.after(time.Hour, "node-1", "node-0:it is in the control plane")
	w.repairs = make([]time.Time, 3)
	w.after(0, "", "agent.repairsPerHour allows (3)")
	w.repairs, w.nodes["a-node-2"] = nil, Node{}
	w.after(0, "", "more than 2 of the 6 nodes are down")
}
