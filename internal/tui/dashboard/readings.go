package dashboard

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"example.com/kcl/internal/history"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/monitor"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/status"
)

const (
	// keptSamples is more than the widest graph shows.
	keptSamples = 200
	// measuredNodes bounds the SSH connections for CPU, memory and disk. In a larger cluster, the nodes around the selected one are measured.
	measuredNodes = 64
)

// reading is the latest value that a feed has delivered. A failure keeps that value, and sets err.
type reading[T any] struct {
	value T
	at    time.Time
	err   error
}

// readings is all that is known of the cluster.
type readings struct {
	overview     reading[status.Overview]
	trouble      reading[kubeapi.Trouble]
	cloud        reading[monitor.Cloud]
	snapshots    reading[snapshots.Listing]
	certificates reading[[]observe.Certificate]
	history      reading[history.Entries]

	// usage holds the nodes that were last measured, and total their sum.
	usage map[string]*nodeUsage
	total nodeUsage
	// latencies holds each etcd member's samples, in seconds.
	latencies map[string][]float64
}

// nodeUsage is the latest reading of a node, with the earlier shares of CPU and memory.
type nodeUsage struct {
	monitor.Usage
	cpu, memory []float64
}

func addSample(samples []float64, value float64, known bool) []float64 {
	if !known {
		value = math.NaN()
	}
	return append(samples[max(len(samples)-keptSamples+1, 0):], value)
}

func (n *nodeUsage) add(u monitor.Usage) {
	n.Usage, n.cpu, n.memory = u, addSample(n.cpu, u.CPU, u.HasCPU), addSample(n.memory, u.Memory.Share(), u.Memory.Total > 0)
}

func (r *readings) addUsage(found map[string]monitor.Usage) {
	before, sum, cpus := r.usage, monitor.Usage{}, 0
	r.usage = map[string]*nodeUsage{}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		u := found[name]
		if r.usage[name] = before[name]; r.usage[name] == nil {
			r.usage[name] = &nodeUsage{}
		}
		r.usage[name].add(u)
		sum.CPUs, sum.Memory.Used, sum.Memory.Total = sum.CPUs+u.CPUs, sum.Memory.Used+u.Memory.Used, sum.Memory.Total+u.Memory.Total
		if u.HasCPU {
			sum.CPU, cpus = sum.CPU+u.CPU*float64(u.CPUs), cpus+u.CPUs
		}
	}
	sum.CPU, sum.HasCPU = sum.CPU/float64(max(cpus, 1)), cpus > 0
	r.total.add(sum)
}

func (r *readings) addLatencies() {
	before := r.latencies
	r.latencies = map[string][]float64{}
	for _, m := range r.overview.value.Members {
		r.latencies[m.Name] = addSample(before[m.Name], m.Latency.Seconds(), m.Error == "")
	}
}

// feedOf returns a feed that fills a reading.
func feedOf[T any](d *Dashboard, into *reading[T], read func(context.Context) (T, error), every time.Duration, tabs ...tabID) *feed {
	return &feed{tabs: tabs, every: every, idleFactor: 10, begin: func() func(context.Context) func() {
		return func(ctx context.Context) func() {
			value, err := read(ctx)
			return func() { into.set(value, err, d.now) }
		}
	}}
}

func (r *reading[T]) set(value T, err error, now time.Time) {
	if r.err = err; err == nil {
		r.value, r.at = value, now
	}
}

func (d *Dashboard) feeds(source Source) []*feed {
	r := &d.cluster
	return []*feed{
		{every: status.RefreshEvery, begin: func() func(context.Context) func() {
			return func(ctx context.Context) func() {
				overview, err := source.Overview(ctx)
				return func() { d.takeOverview(overview, err) }
			}
		}},
		{every: status.RefreshEvery, begin: func() func(context.Context) func() {
			names := d.nodesToMeasure()
			return func(ctx context.Context) func() {
				found := source.Usage(ctx, names)
				return func() { r.addUsage(found) }
			}
		}},
		feedOf(d, &r.trouble, source.Trouble, 5*time.Second, overviewTab, podsTab),
		feedOf(d, &r.cloud, source.Cloud, time.Minute, cloudTab),
		feedOf(d, &r.snapshots, source.Snapshots, 30*time.Second, etcdTab),
		feedOf(d, &r.certificates, source.Certificates, 5*time.Minute, certificatesTab),
		feedOf(d, &r.history, source.History, 10*time.Second, historyTab),
	}
}

func (d *Dashboard) takeOverview(overview status.Overview, err error) {
	if errors.Is(err, status.ErrNodesChanged) {
		d.request = Request{Reopen: true}
		return
	}
	d.cluster.overview.set(overview, err, d.now)
	d.cluster.addLatencies()
	// Once a node has been shown as selected, only a key moves the selection.
	if listed := d.listedNodes(); len(listed) > 0 {
		d.nodes.name = listed[d.nodes.index(listed)].Name
	}
	d.selectJournal()
}

func (d *Dashboard) nodesToMeasure() (names []string) {
	all := d.journal.Nodes()
	if len(all) <= measuredNodes {
		for _, n := range all {
			names = append(names, n.Name)
		}
		return names
	}
	listed := d.listedNodes()
	first := window(d.nodes.index(listed), measuredNodes, len(listed))
	for _, n := range listed[first:min(first+measuredNodes, len(listed))] {
		names = append(names, n.Name)
	}
	return names
}
