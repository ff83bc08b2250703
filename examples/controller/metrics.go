package main

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podupdate/podupdate/inplace"
)

// metrics are labelled by phase and reason alone, so their number does not grow with the pods.
type metrics struct {
	outcomes, deletes *prometheus.CounterVec
	durations         *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) (*metrics, error) {
	m := &metrics{
		outcomes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "podset_pod_outcomes_total", Help: "Times that a pod entered a phase, by reason.",
		}, []string{"phase", "reason"}),
		deletes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "podset_pod_deletes_total", Help: "Pods deleted, by reason.",
		}, []string{"reason"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "podset_pod_phase_seconds", Help: "Time that a pod spent in a phase, by reason.",
			Buckets: prometheus.ExponentialBuckets(0.25, 2, 14),
		}, []string{"phase", "reason"}),
	}
	return m, errors.Join(registry.Register(m.outcomes), registry.Register(m.deletes), registry.Register(m.durations))
}

func (m *metrics) moved(from, to inplace.Status, after time.Duration) {
	m.outcomes.WithLabelValues(string(to.Phase), string(to.Reason)).Inc()
	if from.Phase != "" && from.Phase != inplace.Done {
		m.durations.WithLabelValues(string(from.Phase), string(from.Reason)).Observe(after.Seconds())
	}
}
