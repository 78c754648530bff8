package agent

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	registry                           *prometheus.Registry
	leader, paused, blocked, nodesDown prometheus.Gauge
	targetSizes                        *prometheus.GaugeVec
	events                             *prometheus.CounterVec
	operations                         *prometheus.HistogramVec
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return &metrics{
		registry:  registry,
		leader:    gauge("kcl_agent_leader", "1 on the agent that is the leader."),
		paused:    gauge("kcl_agent_paused", "1 while the leader is paused."),
		blocked:   gauge("kcl_agent_blocked", "1 while the leader cannot log in to the cloud, or is older than the state."),
		nodesDown: gauge("kcl_agent_nodes_down", "The nodes in service that are not Ready, if autoRepair is on."),
		targetSizes: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "kcl_agent_pool_target_nodes", Help: "The size that the Cluster Autoscaler expects of each autoscaled pool.",
		}, []string{"pool"}),
		events: with.NewCounterVec(prometheus.CounterOpts{Name: "kcl_agent_events_total", Help: "The agent's Events."}, []string{"reason"}),
		operations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kcl_agent_operation_seconds", Help: "How long operations have run.", Buckets: prometheus.ExponentialBuckets(15, 2, 8),
		}, []string{"operation", "result"}),
	}
}

func (m *metrics) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	return mux
}

// resign resets what only a leader knows.
func (m *metrics) resign() {
	for _, gauge := range []prometheus.Gauge{m.leader, m.paused, m.blocked, m.nodesDown} {
		gauge.Set(0)
	}
	m.targetSizes.Reset()
}

func setIf(gauge prometheus.Gauge, on bool) {
	if on {
		gauge.Set(1)
	} else {
		gauge.Set(0)
	}
}
