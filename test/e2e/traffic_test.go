//go:build linux && e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
)

// get fetches a page from inside a pod.
func (c *cluster) get(t *testing.T, pod, host string) result {
	t.Helper()
	return c.kubectl(t, "exec", pod, "--", "timeout", "3", "wget", "-qO-", "http://"+host+":8080/")
}

func (c *cluster) podIP(t *testing.T, pod string) string {
	t.Helper()
	return c.kubectl(t, "get", "pod", pod, "-o", "jsonpath={.status.podIP}").ok(t)
}

func (c *cluster) podsServiceAndDNSAnswer(t *testing.T) {
	image := c.verifyImage(t)
	for i, pod := range []string{"a", "b"} {
		c.kubectl(t, "run", pod, "--image", image,
			"--overrides", `{"spec": {"terminationGracePeriodSeconds": 0, "nodeName": "`+c.server(i+1)+`"}}`,
			"--command", "--", "sh", "-c", "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp").ok(t)
	}
	c.kubectl(t, "expose", "pod", "b", "--port", "8080").ok(t)
	c.kubectl(t, "wait", "--for", "condition=Ready", "pod/a", "pod/b", "--timeout", "2m").ok(t)

	serviceIP := c.kubectl(t, "get", "service", "b", "-o", "jsonpath={.spec.clusterIP}").ok(t)
	for _, try := range [][3]string{
		{"a", c.podIP(t, "b"), "b"},
		{"b", c.podIP(t, "a"), "a"},
		{"a", serviceIP, "b"},
		{"b", serviceIP, "b"},
		{"a", "b.default.svc.cluster.local", "b"},
	} {
		eventually(t, time.Minute, func() string { return c.get(t, try[0], try[1]).prints(try[2]) })
	}
}

func (c *cluster) podTrafficNeedsFlannelsPort(t *testing.T) {
	all := must(rules.ExtractRules(must(rules.List(c.network, rules.ListOpts{}).AllPages(t.Context()))))
	i := slices.IndexFunc(all, func(r rules.SecGroupRule) bool { return r.Protocol == "udp" && r.PortRangeMin == 8472 })
	if i < 0 {
		t.Fatal("no rule opens UDP 8472")
	}
	if err := rules.Delete(t.Context(), c.network, all[i].ID).Err; err != nil {
		t.Fatal(err)
	}
	a, b := c.podIP(t, "a"), c.podIP(t, "b")
	// The pod itself still answers, so what fails is the way between nodes.
	c.get(t, "a", a).mustPrint(t, "a")
	if r := c.get(t, "a", b); r.exit == 0 {
		t.Fatalf("traffic passed with the port closed: %s", r)
	}

	if changes := c.create(t, "-o", "json").changes(t); !slices.Equal(changes, []string{"security-rules/nodes: allow flannel"}) {
		t.Errorf("create made these changes: %q", changes)
	}
	eventually(t, time.Minute, func() string { return c.get(t, "a", b).prints("b") })
}
