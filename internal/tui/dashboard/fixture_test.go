package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/history"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/monitor"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tails"
)

func at(seconds int) time.Time { return time.Date(2030, 1, 2, 10, 0, seconds, 0, time.UTC) }

// fakeCluster is a Source whose answers a test may edit.
type fakeCluster struct {
	overview     status.Overview
	overviewErr  error
	trouble      kubeapi.Trouble
	troubleErr   error
	cloud        monitor.Cloud
	snapshots    snapshots.Listing
	certificates []observe.Certificate
	history      history.Entries

	readings, cloudReadings int
	measured                []string
}

func healthyCluster(size int) *fakeCluster {
	c := &fakeCluster{trouble: kubeapi.Trouble{Pods: 6 * size}}
	c.overview.Status = status.Status{
		Summary: status.Summary{Name: "demo", ID: "0123456789abcdef", Cloud: "cloud", Project: "项目", Region: "north", Version: "1.37.3", Nodes: size, CreateFinished: true},
		Healthy: true, API: "https://192.0.2.1:6443", Credential: "application credential, with the permissions of operator",
	}
	for i := range size {
		name, pool := fmt.Sprint("node-", i), "default"
		if i < 3 {
			pool = "control-plane"
			c.overview.Members = append(c.overview.Members, status.MemberStatus{Name: name, Leader: i == 1, Version: "3.6.17", Bytes: 42 << 20, Quota: 4 << 30, Latency: time.Duration(9+i) * time.Millisecond})
			c.snapshots.Snapshots = append(c.snapshots.Snapshots, snapshots.Snapshot{Name: fmt.Sprintf("node-%d/20300102T090000Z", 2+i), Taken: at(-3600), Bytes: 5 << 20, Survives: i > 0})
			c.certificates = append(c.certificates, observe.Certificate{Name: "apiserver", Node: name, Expires: at(0).Add(300 * day)})
		}
		c.overview.Nodes = append(c.overview.Nodes, status.NodeStatus{
			Name: name, Pool: pool, Address: netip.AddrFrom4([4]byte{10, 0, byte(i / 250), byte(2 + i%250)}), Server: "ACTIVE", Node: "Ready", Version: "1.37.3", ServerID: fakeID(i),
		})
		c.overview.Leases = append(c.overview.Leases, observe.FlannelLease{Node: name, Subnet: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, byte(i), 0}), 24)})
		c.overview.Conditions = append(c.overview.Conditions, health.Condition{Name: health.OnNode(health.Ready, name), Status: health.OK})
		c.cloud.Resources = append(c.cloud.Resources, resource.Resource{Kind: "server", Name: "demo-" + name, ID: fakeID(i)})
	}
	c.certificates = append(c.certificates, observe.Certificate{Name: kubeadm.KubeletCertificate, Node: "node-3", Expires: at(0).Add(310 * day)}, observe.Certificate{Name: "etcd-ca", Expires: at(0).Add(3000 * day)})
	c.cloud.Quotas = []resource.Quota{
		{Name: resource.QuotaServers, Known: true, Used: 5, Limit: 20}, {Name: resource.QuotaRAM, Known: true, Used: 20480, Limit: 51200},
		{Name: resource.QuotaPorts, Known: true, Used: 9, Limit: -1}, {Name: resource.QuotaVolumes},
	}
	c.history = history.Entries{
		{Started: at(-7200), Ended: at(-7105), Who: "kcl-agent@node-0", Operation: "scale", Subjects: "+node-4", Outcome: history.Done},
		{Started: at(-90000), Ended: at(-89800), Who: "operator@laptop", Operation: "create", Outcome: history.Done},
	}
	return c
}

func fakeID(i int) string { return fmt.Sprintf("%08x-1111-2222-3333-444444444444", i) }

// brokenCluster has a server that is off, a full etcd, a symptom that must not show, and an agent.
func brokenCluster() *fakeCluster {
	c := healthyCluster(5)
	o := &c.overview
	o.Healthy, o.Nodes[4].Server, o.Nodes[4].Node, o.Nodes[3].Cordoned = false, "SHUTOFF", "NotReady", true
	o.Conditions = health.Conditions{
		{Name: "server/node-4", Status: health.Failing, Reason: "server demo-node-4 is SHUTOFF", Fix: "Run `kcl repair`, which starts it."},
		{Name: "ready/node-4", Status: health.Failing, Reason: "a symptom", Because: "server/node-4"},
		{
			Name: "etcd-space", Status: health.Failing, Fix: "Run `kcl repair`, which compacts and defragments etcd and clears the alarm.",
			Reason: "etcd is out of space and refuses writes (alarm NOSPACE): the database on node-0 takes 4.0 GiB of its quota of 4 GiB",
		},
	}
	o.Members[0].Bytes, o.Members[0].Error = 4<<30, "alarm NOSPACE: 4.0 GiB of its quota of 4 GiB"
	o.Autoscaled = []status.PoolStatus{{Name: "default", Count: 2, Max: 20}}
	o.Agent = &health.AgentStatus{Leading: true, AgentReport: health.AgentReport{Leader: "node-0", Activity: "repairing node-4", Events: []health.AgentEvent{
		{Time: at(-7105), Message: "Pool default now has 2 nodes."}, {Time: at(-10), Message: "Repairing node-4, as its server is SHUTOFF.", Warning: true},
	}}}
	c.trouble.Unhealthy = []kubeapi.UnhealthyPod{
		{Name: "shop/web-6d4cf56db6-x2k8p", Node: "demo-node-3", Status: "CrashLoopBackOff", Message: "container web exited with status 137 (OOMKilled)", Restarts: 12, Created: at(-5000)},
		{Name: "shop/db-0", Status: "Pending", Message: "0/5 nodes are available: 1 node(s) were unschedulable, 4 node(s) had untolerated taint(s).", Created: at(-60)},
	}
	c.trouble.Warnings = []kubeapi.Warning{{Last: at(-5), Object: "pod shop/web-6d4cf56db6-x2k8p", Reason: "BackOff", Count: 31, Message: "Back-off restarting failed container web"}}
	c.cloud.Quotas[0].Used, c.certificates[0].Expires, c.snapshots.Problems = 20, at(0).Add(9*day), []string{"node-4 did not answer"}
	c.history = history.Merge(c.history, history.Entries{
		{Started: at(-10), Who: "kcl-agent@node-0", Operation: "repair", Subjects: "~node-4"},
		{Started: at(-900), Ended: at(-890), Who: "ci@runner", Operation: "apply", Subjects: "+node-5, +node-6", Outcome: "quota-exceeded"},
	})
	return c
}

// clusterWithoutAPI is one whose nodes answer over SSH, and nothing else does.
func clusterWithoutAPI() *fakeCluster {
	c := healthyCluster(5)
	c.troubleErr = failure.New(failure.Transient, "the Kubernetes API did not answer: connection refused")
	c.overview.Healthy = false
	c.overview.Conditions = health.Conditions{{Name: health.API, Status: health.Failing, Reason: c.troubleErr.Error(), Fix: "See `kcl logs node-0 -u kube-apiserver`."}}
	for i := range c.overview.Nodes {
		c.overview.Nodes[i].Node = "unknown"
	}
	return c
}

func (c *fakeCluster) Nodes() (nodes []tails.NodeInfo) {
	for _, n := range c.overview.Nodes {
		nodes = append(nodes, tails.NodeInfo{Name: n.Name})
	}
	return nodes
}

func (*fakeCluster) Follow(context.Context, string, func(node.Entry)) {}

func (c *fakeCluster) Overview(context.Context) (status.Overview, error) {
	return c.overview, c.overviewErr
}
func (c *fakeCluster) Trouble(context.Context) (kubeapi.Trouble, error) {
	return c.trouble, c.troubleErr
}
func (c *fakeCluster) History(context.Context) (history.Entries, error) { return c.history, nil }

func (c *fakeCluster) Snapshots(context.Context) (snapshots.Listing, error) { return c.snapshots, nil }

func (c *fakeCluster) Certificates(context.Context) ([]observe.Certificate, error) {
	return c.certificates, nil
}

func (c *fakeCluster) Cloud(context.Context) (monitor.Cloud, error) {
	c.cloudReadings++
	return c.cloud, nil
}

func (c *fakeCluster) Usage(_ context.Context, names []string) map[string]monitor.Usage {
	c.readings++
	c.measured = names
	found := map[string]monitor.Usage{}
	for i, name := range names {
		found[name] = monitor.Usage{CPU: float64((c.readings*7+i*13)%40+10*(i%5)) / 100, HasCPU: true, Vitals: node.Vitals{
			CPUs: 2, Load: 0.4, Uptime: 25 * time.Hour, Pods: 4 + i%5, DiskPath: "/var/lib",
			Memory: node.Capacity{Used: int64(1200+400*(i%5)+c.readings*8) << 20, Total: 4 << 30}, Disk: node.Capacity{Used: int64(4+i%5) << 30, Total: 20 << 30},
		}}
		if c.overview.Nodes[i].Server != "ACTIVE" && c.readings > 25 {
			found[name] = monitor.Usage{Err: errors.New("no answer")}
		}
	}
	return found
}

// watch returns a dashboard that has been open for 30 readings.
func watch(c *fakeCluster, width, height int) *Dashboard {
	d := New(c.overview.Summary, false)
	d.now = at(-100)
	d.attach(context.Background(), c)
	d.Update(tea.WindowSizeMsg{Width: width, Height: height})
	for range 30 {
		d.pass(status.RefreshEvery + time.Second/3)
	}
	for i, text := range []string{"Started kubelet.service.", "E0102 10:00:00.0 1 a.go:1] no network", "Wrote subnet file"} {
		d.journal.Receive(node.Entry{Node: fmt.Sprint("node-", i), Time: at(i - 5), Source: []string{"systemd", "kubelet", "flanneld"}[i], Priority: node.PriorityInfo, Message: text})
	}
	return d.pass(0)
}

// pass moves the clock, and makes the readings that are then due.
func (d *Dashboard) pass(elapsed time.Duration) *Dashboard {
	d.now = d.now.Add(elapsed)
	d.journal.Refresh()
	for _, read := range d.poller.due(d.now, d.tab) {
		d.Update(read())
	}
	return d
}

func (d *Dashboard) typed(keys ...string) *Dashboard {
	codes := map[string]rune{"tab": tea.KeyTab, "left": tea.KeyLeft, "down": tea.KeyDown, "enter": tea.KeyEnter, "esc": tea.KeyEscape, "end": tea.KeyEnd}
	for _, key := range keys {
		if code, named := codes[key]; named {
			d.Update(tea.KeyPressMsg{Code: code})
			continue
		}
		for _, r := range key {
			d.Update(tea.KeyPressMsg{Code: r, Text: string(r)})
		}
	}
	return d.pass(0)
}

func (d *Dashboard) text() string { return ansi.Strip(d.View().Content) }
