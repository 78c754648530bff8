//go:build linux

package netcfg

import (
	"os/exec"
	"strings"
	"testing"
)

func TestNodeScriptsCheckTheSameVariablesThatKclWrites(t *testing.T) {
	const endpoints, prefix = EndpointsVariable + "=e", PrefixVariable + "=p"
	for _, c := range []struct {
		env  []string
		exit int
		want string
	}{
		{[]string{endpoints, prefix, OldPrefixVariable + "=old"}, 0, "using e p"},
		{[]string{OldEndpointsVariable + "=e", prefix}, 0, "call it FLANNEL_ETCD_ENDPOINTS\nusing e p"},
		{[]string{endpoints, OldPrefixVariable + "=p"}, 0, "call it FLANNEL_ETCD_PREFIX\nusing e p"},
		{[]string{prefix}, 78, "FLANNEL_ETCD_ENDPOINTS is empty"},
		{[]string{endpoints, PrefixVariable + "= "}, 78, "FLANNEL_ETCD_PREFIX is empty"},
	} {
		cmd := exec.Command("sh", "-euc", envScript+`echo "using $FLANNEL_ETCD_ENDPOINTS $FLANNEL_ETCD_PREFIX"`)
		cmd.Env = c.env
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != c.exit || !strings.Contains(string(out), c.want) {
			t.Errorf("%q: exit %d: %s", c.env, cmd.ProcessState.ExitCode(), out)
		}
	}
}
