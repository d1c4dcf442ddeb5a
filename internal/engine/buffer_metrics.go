package engine

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/skeg-sh/skeg/internal/target"
)

// bufferMetrics show the work queue under the names of Keel's event buffers.
// There is no count of dropped events, as the queue has a place for every target.
type bufferMetrics struct {
	events, coalesced                             *prometheus.CounterVec
	eventsWaited, workloadsWaited, releasesWaited prometheus.Counter
}

func newBufferMetrics(r prometheus.Registerer, e *Engine) bufferMetrics {
	const prefix = "kubernetes_event_buffer_"
	f := promauto.With(r)
	gauge := func(name, help string, read func() int) {
		f.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, func() float64 {
			e.mu.Lock()
			defer e.mu.Unlock()
			return float64(read())
		})
	}
	gauge("queue_depth", "Targets whose pass has not begun.", func() int { return e.queue.Len() })
	gauge("queue_capacity", "Places in the work queue: one for each target.", func() int { return max(1, len(e.entries)) })
	byEvent := func(name, help string) *prometheus.CounterVec {
		counter := f.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, []string{"event"})
		for _, event := range []string{"add", "update", "delete"} {
			counter.WithLabelValues(event)
		}
		return counter
	}
	waits := func(prefix, what string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: prefix + "backpressure_total", Help: what + " that had to wait for other passes to end."})
	}
	return bufferMetrics{
		events:          byEvent("events_total", "Changes to workloads and releases, other than to their status."),
		coalesced:       byEvent("coalesced_total", "Changes to targets whose next pass was already asked for."),
		eventsWaited:    waits(prefix, "Changes to targets"),
		workloadsWaited: waits("kubernetes_provider_event_buffer_", "Passes over workloads"),
		releasesWaited:  waits("helm3_event_buffer_", "Passes over releases"),
	}
}

// changed is wake for what a source reported. The caller holds e.mu.
func (e *Engine) changed(en *entry, old *target.Target) {
	event := "update"
	if old == nil {
		event = "add"
	} else if en.target == nil {
		event = "delete"
	}
	e.buffer.events.WithLabelValues(event).Inc()
	if en.work == nil {
		return
	}
	merged := en.queued && en.again
	if e.wake(en); merged {
		e.buffer.coalesced.WithLabelValues(event).Inc()
	} else if en.place != nil {
		e.buffer.eventsWaited.Inc()
	}
}

func (m bufferMetrics) waited(id target.ID) {
	if id.Kind() == target.Release {
		m.releasesWaited.Inc()
	} else {
		m.workloadsWaited.Inc()
	}
}
