package kube

import (
	"context"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeadm"
)

const (
	// backedOff is the number of restarts after which the kubelet's back-off is long. maxCrashes further restarts fail a wait.
	backedOff  = 3
	maxCrashes = 2
	// maxSilence is longer than the 30 seconds that an API server may take to stop. Its image has been pulled before the wait.
	maxSilence       = 45 * time.Second
	logCheckInterval = 5 * time.Second
	// newestLog prints the number of a component's newest restart, and the end of its log.
	newestLog = `log=$(ls -t /var/log/pods/kube-system_"$0"-*/"$0"/*.log 2>/dev/null | head -n 1)
[ -z "$log" ] || { basename "$log" .log; tail -n 8 "$log" | cut -d ' ' -f 4- | cut -c -600; }`
)

// supervised watches a control-plane component's log while ready waits for the component. It reads the log on the node, as the API may be down.
// It fails if the component keeps exiting, and restarts the kubelet if that would not start the component by itself.
func supervised(m Machine, c kubeadm.Component, ready engine.Check) engine.Check {
	s := newSupervisor(m, c)
	var looked time.Time
	return func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := ready(ctx)
		if err != nil || verdict.IsDone() || time.Since(looked) < logCheckInterval {
			return verdict, err
		}
		log, err := m.SSH.Sudo(ctx, "sh", "-c", newestLog, c.Name)
		if err != nil {
			return verdict, err
		}
		needsRestart, err := s.review(log, time.Now())
		if needsRestart {
			return engine.Change("make the kubelet try "+c.Title+" again", m.sudo("systemctl", "restart", kubeadm.KubeletUnit)).Then(s.kubeletRestarted), nil
		}
		looked = time.Now()
		return verdict, err
	}
}

// supervisor draws conclusions from what newestLog prints, during one wait.
type supervisor struct {
	node      string
	component kubeadm.Component
	// before is the component's number of restarts when the wait began. It is negative until the first review.
	before int
	// log is the latest output, which has been the same from the time in since.
	log   string
	since time.Time
	// restarted is set once the kubelet has been restarted.
	restarted bool
}

func newSupervisor(m Machine, c kubeadm.Component) *supervisor {
	return &supervisor{node: m.Name, component: c, before: -1}
}

func (s *supervisor) kubeletRestarted() { s.restarted = true }

// review reports whether the kubelet needs a restart, and returns an error if the component keeps exiting.
func (s *supervisor) review(log string, now time.Time) (needsRestart bool, err error) {
	if log != s.log || s.since.IsZero() {
		s.log, s.since = log, now
	}
	lines := strings.Split(strings.TrimSpace(log), "\n")
	restarts, _ := strconv.Atoi(lines[0]) // With no log there has been none.
	// The cause of earlier crashes may have been fixed, and the kubelet would wait minutes to try again.
	isBackedOff := s.before < 0 && restarts >= backedOff
	if !s.restarted && (isBackedOff || s.isStalled(now)) {
		return true, nil
	}
	// A changed manifest creates a new pod, whose restart count starts at zero.
	if s.before < 0 || restarts < s.before {
		s.before = restarts
	}
	if restarts < s.before+maxCrashes || !strings.Contains(strings.ToLower(lines[len(lines)-1]), "err") {
		return false, nil
	}
	return false, failure.New(failure.Failed, "on %s, %s keeps exiting", s.node, s.component.Title).WithEvidence(lines[1:]).
		WithFix("Check api.extraArgs, `kubeadm` and the files that they name, then run the same command again. All of its log is in /var/log/pods on the node.")
}

// isStalled is true if no API server has started for a while. A kubelet finishes the removal of an old static pod, and so starts
// the changed one, only after it has listed its pods and read its Node. If it cannot, as when the only API server
// is down, it may wait forever. A restarted kubelet has no old pod to wait for.
func (s *supervisor) isStalled(now time.Time) bool {
	return s.component == kubeadm.APIServer() && now.Sub(s.since) > maxSilence
}
