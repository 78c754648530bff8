package kubeadm

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func TestControllersAreQuickOnlyIfTheFileLeavesThatOpen(t *testing.T) {
	own := spec.Settings{"controllerManager": object{"extraArgs": []any{argument("kube-api-burst", "1000")}}}
	for _, c := range []struct {
		quick      bool
		settings   spec.Settings
		qps, burst int
	}{{true, nil, 1, 1}, {false, nil, 0, 0}, {true, own, 0, 1}} {
		cluster := spec.Defaults()
		cluster.Kubeadm, cluster.Reliability.UpstreamControllerRate = c.settings, !c.quick
		text, err := kubeadmInit(cluster, Host{}, nil, state.Encryption{})
		if err != nil || strings.Count(text, "kube-api-qps") != c.qps || strings.Count(text, "kube-api-burst") != c.burst {
			t.Errorf("%+v gave %v:\n%s", c, err, text)
		}
	}
}

func TestAStoppingAPIServerEndsItsWatchesOnlyWithGracefulShutdown(t *testing.T) {
	const flag = "shutdown-watch-termination-grace-period"
	for _, c := range []struct {
		graceful bool
		own      []string
		want     []string
	}{{true, nil, []string{"5s"}}, {false, nil, nil}, {true, []string{flag + "=1m"}, []string{"1m"}}} {
		cluster := withArguments(false, c.own...)
		cluster.Reliability.GracefulShutdown = c.graceful
		text, err := kubeadmInit(cluster, Host{}, nil, state.Encryption{})
		var got []string
		for _, match := range regexp.MustCompile(flag+`\s+value: (\w+)`).FindAllStringSubmatch(text, -1) {
			got = append(got, match[1])
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%+v gave %q and %v", c, got, err)
		}
	}
}

func TestAnArgumentReachesTheAPIServerAsItWasWritten(t *testing.T) {
	// The kubelet turns $$ into $, and $(NAME) into a variable's value.
	expand := strings.NewReplacer("$$", "$", "$(HOME)", "/root")
	for _, value := range []string{"a $$b", "$(HOME)", "$$(HOME)", "$$$", "^a$", "$x $ 集群"} {
		cluster := spec.Defaults()
		cluster.API.ExtraArgs = map[string]string{"oidc-client-id": value}
		written := setting[string](apiServer(cluster, nil)["extraArgs"].([]any)[0].(object), "value")
		if got := expand.Replace(written); got != value {
			t.Errorf("%q is written as %q, and arrives as %q", value, written, got)
		}
	}
}

func TestWhatDependsOnTheRelease(t *testing.T) {
	for lines, want := range map[string]struct {
		proxyMode                   any
		refusesV1, ignoresPreflight bool
	}{
		"version: 1.34.3": {},
		"version: 1.34.3\nkubelet: {failCgroupV1: true}":  {refusesV1: true},
		"version: 1.34.3\nkubelet: {failCgroupV1: false}": {},
		"version: 1.35": {proxyMode: "iptables", refusesV1: true},
		"version: 1.99": {proxyMode: "iptables", refusesV1: true},
		"version: 1.37\nkubelet: {failCgroupV1: false}\nkubeProxy: {mode: nftables}": {proxyMode: "nftables", ignoresPreflight: true},
	} {
		cluster := clusterOfRelease(t, lines)
		mode, ignores := kubeProxyConfiguration(cluster)["mode"], slices.Contains(UpgradeNodeCommand(cluster), "--ignore-preflight-errors=SystemVerification")
		if mode != want.proxyMode || RefusesCgroupV1(cluster) != want.refusesV1 || ignores != want.ignoresPreflight {
			t.Errorf("%q: mode %v, refuses cgroup v1 %t, ignores the preflight check %t", lines, mode, RefusesCgroupV1(cluster), ignores)
		}
	}
}
