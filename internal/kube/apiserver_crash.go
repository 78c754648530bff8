package kube

import (
	"context"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

const (
	// backedOff is the number of restarts after which the kubelet waits long, and maxCrashes the number that ends a wait.
	backedOff      = 3
	maxCrashes     = 2
	lookForCrashes = 5 * time.Second
	// newestLog prints the number of a component's newest restart, and the end of its log.
	newestLog = `log=$(ls -t /var/log/pods/kube-system_"$0"-*/"$0"/*.log 2>/dev/null | head -n 1)
[ -z "$log" ] || { basename "$log" .log; tail -n 8 "$log" | cut -d ' ' -f 4- | cut -c -600; }`
)

// orCrashing ends the wait for a control-plane component that keeps exiting. It reads the log on the node, as there may be no API to ask.
func orCrashing(m Machine, c component, ready engine.Check) engine.Check {
	var looked time.Time
	before := -1
	return func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := ready(ctx)
		if err != nil || verdict.IsDone() || time.Since(looked) < lookForCrashes {
			return verdict, err
		}
		out, err := m.SSH.Sudo(ctx, "sh", "-c", newestLog, c.program)
		if err != nil {
			return verdict, err
		}
		lines := strings.Split(strings.TrimSpace(out), "\n")
		restarts, _ := strconv.Atoi(lines[0]) // With no log there has been none.
		if before < 0 && restarts >= backedOff {
			// The cause may have been fixed, and the kubelet would wait minutes to try again.
			return engine.Change("have the kubelet try "+c.title+" again", func(ctx context.Context) error {
				before = restarts
				_, err := m.SSH.Sudo(ctx, "systemctl", "restart", kubeletUnit)
				return err
			}), nil
		}
		// A changed manifest is a new pod, which counts from zero.
		if looked = time.Now(); before < 0 || restarts < before {
			before = restarts
		}
		if restarts < before+maxCrashes || !strings.Contains(strings.ToLower(lines[len(lines)-1]), "err") {
			return verdict, nil
		}
		return verdict, failure.New(failure.Failed, "on %s, %s keeps exiting", m.Name, c.title).WithEvidence(lines[1:]).
			WithFix("Check api.extraArgs, `kubeadm` and the files that they name, then run the same command again. All of its log is in /var/log/pods on the node.")
	}
}
