package cli

import (
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

func TestAShellCompletesNamesFromTheState(t *testing.T) {
	w := newWorld(t, api.Options{})
	offers := func(line, want string) {
		t.Helper()
		offered, _, _ := strings.Cut(w.kcl(append([]string{"__complete"}, strings.Split(line, " ")...)...).stdout, ":")
		if got := strings.Join(strings.Fields(offered), " "); got != want {
			t.Errorf("%q: want %q, got %q", line, want, got)
		}
	}
	offers("status ", "")
	w.create(minimal+"workers: [{name: small, count: 1}]").is(t, 0)
	offers("delete ", "demo")
	offers("delete demo ", "")
	offers("logs node-0 ", "node-1")
	offers("scale ", "control-plane small")
	offers("scale small 0 --remove ", "node-0 node-1")

	w.create("name: other\nimage: debian-12\nflavor: m1.medium\nworkers: []").is(t, 0)
	offers("rotate certs -c ", "demo other")
	offers("ssh ", "demo-node-0 demo-node-1 other-node-0")
	offers("ssh -c other ", "node-0")
}

func TestItGoesByTheNameOfItsFile(t *testing.T) {
	for program, want := range map[string]string{"/usr/bin/oskcl": "oskcl", "oskcl.exe": "oskcl", "kcl (1)": "kcl"} {
		runWith(Process{Program: program, Args: []string{"completion", "bash"}}, nil).is(t, 0, "-F __start_"+want+" "+want)
	}
}

func TestTimingsEndWithTheStepThatEndedLast(t *testing.T) {
	newWorld(t, api.Options{}).create(minimal, "--timings").is(t, 0, "preflight", "server/node-", "kcl's own pauses and key generation added at most")
}
