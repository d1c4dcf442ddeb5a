package engine

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
)

type metrics struct {
	errors  *prometheus.CounterVec
	ended   *prometheus.CounterVec
	queued  prometheus.Gauge
	latency prometheus.Histogram
	// The update counters keep Keel's names.
	workloads, releases updateCounters
}

type updateCounters struct{ versioned, unversioned *prometheus.CounterVec }

func newMetrics(r prometheus.Registerer) *metrics {
	f := promauto.With(r)
	counters := func(prefix, label string) updateCounters {
		return updateCounters{
			f.NewCounterVec(prometheus.CounterOpts{Name: prefix + "_versioned_updates_total", Help: "Updates written to another tag."}, []string{label}),
			f.NewCounterVec(prometheus.CounterOpts{Name: prefix + "_unversioned_updates_total", Help: "Updates written to a new digest of the same tag."}, []string{label}),
		}
	}
	m := &metrics{
		errors: f.NewCounterVec(prometheus.CounterOpts{Name: "skeg_errors_total", Help: "Failures, by the stage that failed."}, []string{"stage"}),
		ended:  f.NewCounterVec(prometheus.CounterOpts{Name: "skeg_updates_total", Help: "Updates, by how they ended."}, []string{"result"}),
		queued: f.NewGauge(prometheus.GaugeOpts{Name: "skeg_queue_depth", Help: "Targets whose pass is waiting or under way."}),
		latency: f.NewHistogram(prometheus.HistogramOpts{
			Name: "skeg_push_to_patch_seconds", Help: "Time from a webhook to its write, for targets without gates.",
			Buckets: prometheus.ExponentialBuckets(0.002, 3, 11),
		}),
		workloads: counters("kubernetes", "kubernetes"),
		releases:  counters("helm3", "chart"),
	}
	for _, stage := range []string{"poll", "read", "write", "observe", "store"} {
		m.errors.WithLabelValues(stage)
	}
	for _, result := range results() {
		m.ended.WithLabelValues(string(result))
	}
	return m
}

func results() []journal.Action {
	return []journal.Action{journal.Healthy, journal.Applied, journal.Failed, journal.RolledBack}
}

func (m *metrics) recorded(action journal.Action) {
	if slices.Contains(results(), action) {
		m.ended.WithLabelValues(string(action)).Inc()
	}
}

func (m *metrics) of(id target.ID) (updateCounters, string) {
	label := id.Namespace() + "/" + id.Name()
	if id.Kind() == target.Release {
		return m.releases, label
	}
	return m.workloads, label
}

func (m *metrics) updated(id target.ID, moves []target.Move) {
	counters, label := m.of(id)
	counter := counters.versioned
	if moves[0].From.Version() == moves[0].To.Version() {
		counter = counters.unversioned
	}
	counter.WithLabelValues(label).Inc()
}

func (m *metrics) forget(id target.ID) {
	counters, label := m.of(id)
	counters.versioned.DeleteLabelValues(label)
	counters.unversioned.DeleteLabelValues(label)
}

// stateCollector counts the targets in each state when it is scraped.
type stateCollector struct{ engine *Engine }

func (stateCollector) desc() *prometheus.Desc {
	return prometheus.NewDesc("skeg_targets", "Targets, by state.", []string{"state"}, nil)
}

func (c stateCollector) Describe(out chan<- *prometheus.Desc) { out <- c.desc() }

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	counts := map[target.State]float64{target.Current: 0, target.Available: 0, target.Waiting: 0, target.Updating: 0, target.Held: 0, target.Blocked: 0}
	for _, v := range c.engine.Views() {
		counts[v.Status.State]++
	}
	for state, n := range counts {
		out <- prometheus.MustNewConstMetric(c.desc(), prometheus.GaugeValue, n, string(state))
	}
}
