package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

// metrics have no label for a pod, so their number does not grow with the pods.
type metrics struct {
	pods         *prometheus.GaugeVec
	evictions    *prometheus.CounterVec
	restarts     prometheus.Counter
	outOfService prometheus.Histogram
	// drained has when each pod left service for an update. One informer's handler alone uses it.
	drained map[types.UID]time.Time
}

func newMetrics(registry prometheus.Registerer) (*metrics, error) {
	m := &metrics{
		pods: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "podupdate_pods", Help: "Pods of a served set, by phase and reason.",
		}, []string{"kind", "set", "phase", "reason"}),
		evictions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "podupdate_evictions_total", Help: "Pods evicted because they could not be updated in place, by reason.",
		}, []string{"reason"}),
		restarts: prometheus.NewCounter(prometheus.CounterOpts{Name: "podupdate_restarts_total", Help: "Containers restarted for an update."}),
		outOfService: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "podupdate_out_of_service_seconds", Help: "Time from the drain of a pod until it serves again.",
			Buckets: prometheus.ExponentialBuckets(0.5, 2, 12),
		}),
		drained: map[types.UID]time.Time{},
	}
	return m, errors.Join(registry.Register(m.pods), registry.Register(m.evictions), registry.Register(m.restarts), registry.Register(m.outOfService))
}

// show replaces a set's figures. An empty result removes them.
func (m *metrics) show(kind string, set types.NamespacedName, result workload.Result) {
	m.pods.DeletePartialMatch(prometheus.Labels{"kind": kind, "set": set.String()})
	for phase, reasons := range result.Phases {
		for reason, pods := range reasons {
			m.pods.WithLabelValues(kind, set.String(), string(phase), string(reason)).Set(float64(pods))
		}
	}
	for _, evicted := range result.Deleted {
		m.evictions.WithLabelValues(string(evicted.Reason)).Inc()
	}
}

// watch follows the pods themselves, since a pass need not see every version of one.
func (m *metrics) watch(ctx context.Context, informers cache.Informers) error {
	pods, err := informers.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return err
	}
	_, err = pods.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		UpdateFunc: func(old, pod any) { m.podChanged(old.(*corev1.Pod), pod.(*corev1.Pod)) },
		DeleteFunc: func(gone any) {
			if pod, ok := gone.(*corev1.Pod); ok {
				delete(m.drained, pod.UID)
			}
		},
	})
	return err
}

func (m *metrics) podChanged(old, pod *corev1.Pod) {
	since, drained := m.drained[pod.UID]
	if !drained && !inplace.NeedsReconcile(pod) {
		return
	}
	m.restarts.Add(float64(max(0, plannedRestarts(pod)-plannedRestarts(old))))
	switch down := inplace.Unavailable(pod); {
	case down && !inplace.Unavailable(old):
		m.drained[pod.UID] = time.Now()
	case !down && drained:
		m.outOfService.Observe(time.Since(since).Seconds())
		delete(m.drained, pod.UID)
	}
}

func plannedRestarts(pod *corev1.Pod) (sum int32) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		planned, _, _ := inplace.Restarts(pod, c.Name) // The roller reports a record that cannot be read.
		sum += planned
	}
	return sum
}
