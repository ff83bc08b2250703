package condition

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/podadapter"
)

// Strategy is the kind of patch that sets a condition.
type Strategy int

const (
	// StrategicMerge sends a strategic merge patch. It is the default, and cheaper for the server.
	StrategicMerge Strategy = iota
	// ServerSideApply applies the condition and takes it over from any other field manager.
	ServerSideApply
)

// Options configures a [Writer]. The zero value is ready to use.
type Options struct {
	Strategy Strategy
	// FieldManager names the writer in the pod's managedFields; the default is "podupdate".
	// ServerSideApply appends the condition's type, because a manager that applies a second type
	// gives up the first, and the server deletes it.
	FieldManager string
	// Lock makes a write fail with a conflict if the pod has changed at all since it was read.
	Lock bool
	// Clock supplies lastTransitionTime; the default is the system's.
	Clock clock.PassiveClock
}

// Writer sets and removes pod conditions. It is safe for concurrent use.
type Writer struct {
	pods    podadapter.AdapterWithPatch
	options Options
}

// NewWriter returns a writer that sends its patches through pods.
func NewWriter(pods podadapter.AdapterWithPatch, options Options) *Writer {
	if options.FieldManager == "" {
		options.FieldManager = "podupdate"
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	return &Writer{pods: pods, options: options}
}

// Set writes the condition in one request and returns the pod as the server then has it. An empty
// reason or message clears the old one.
//
// The condition's LastTransitionTime is ignored. The time stays if pod shows the same status
// already, and becomes the present otherwise. A stale pod can thus yield a wrong time, unless
// [Options.Lock] is set; pass on the pod that the last write returned.
func (w *Writer) Set(ctx context.Context, pod *corev1.Pod, condition corev1.PodCondition) (*corev1.Pod, error) {
	if err := errors.Join(w.validate(pod, condition.Type), validateStatus(condition.Status)); err != nil {
		return nil, fmt.Errorf("set condition %q: %w", condition.Type, err)
	}
	if old := Get(pod, condition.Type); old != nil && old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	} else {
		condition.LastTransitionTime = metav1.NewTime(w.options.Clock.Now())
	}
	send := w.merge
	if w.options.Strategy == ServerSideApply {
		send = w.apply
	}
	updated, err := send(ctx, pod, condition)
	if err != nil {
		return nil, fmt.Errorf("set condition %q on pod %s/%s: %w", condition.Type, pod.Namespace, pod.Name, err)
	}
	return updated, nil
}

// Remove deletes the condition, whoever created it, and returns the pod as the server then has it.
// It succeeds if the condition is absent.
//
// It sends a strategic merge patch under either strategy, because apply removes only what the same
// manager applied.
func (w *Writer) Remove(ctx context.Context, pod *corev1.Pod, conditionType corev1.PodConditionType) (*corev1.Pod, error) {
	if err := w.validate(pod, conditionType); err != nil {
		return nil, fmt.Errorf("remove condition %q: %w", conditionType, err)
	}
	updated, err := w.remove(ctx, pod, conditionType)
	if err != nil {
		return nil, fmt.Errorf("remove condition %q from pod %s/%s: %w", conditionType, pod.Namespace, pod.Name, err)
	}
	return updated, nil
}

func (w *Writer) validate(pod *corev1.Pod, conditionType corev1.PodConditionType) error {
	switch {
	case w.pods == nil:
		return errors.New("the writer has no adapter; pass one to NewWriter")
	case w.options.Strategy != StrategicMerge && w.options.Strategy != ServerSideApply:
		return fmt.Errorf("unknown strategy %d", w.options.Strategy)
	case pod == nil:
		return errors.New("the pod is nil")
	case pod.UID == "":
		return fmt.Errorf("pod %s/%s has no UID; pass a pod that was read from the server", pod.Namespace, pod.Name)
	case w.options.Lock && pod.ResourceVersion == "":
		return fmt.Errorf("pod %s/%s has no resourceVersion to lock on", pod.Namespace, pod.Name)
	}
	if problems := validation.IsQualifiedName(string(conditionType)); len(problems) > 0 {
		return fmt.Errorf("invalid type: %s", strings.Join(problems, "; "))
	}
	return nil
}

// validateStatus exists because the server stores any string.
func validateStatus(status corev1.ConditionStatus) error {
	switch status {
	case corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown:
		return nil
	}
	return fmt.Errorf("invalid status %q: must be True, False or Unknown", status)
}
