package condition

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// ErrNoGate means that the pod's spec.readinessGates lacks the gate, so that holding it would not
// take the pod out of service.
var ErrNoGate = errors.New("the pod has no such readiness gate")

// updateGate is inplace.DefaultGate.
const updateGate corev1.PodConditionType = "InPlaceUpdateReady"

// Hold closes a readiness gate until holder, and every other holder, has released it. It returns
// the pod as the server then has it. Holding twice is the same as holding once. A gate takes at most
// 64 holders, of at most 512 bytes each as JSON.
//
// The pod may be stale. If it is not, Hold makes one request. Otherwise it tries again on the
// server's version, for as long as other writes get in first and the context lasts; under
// [Options.Lock] it returns the conflict instead.
func (w *Writer) Hold(ctx context.Context, pod *corev1.Pod, gate corev1.PodConditionType, holder Holder) (*corev1.Pod, error) {
	updated, err := w.changeHolders(ctx, pod, gate, holder, Holder.addTo)
	if err != nil {
		return nil, fmt.Errorf("hold gate %q: %w", gate, err)
	}
	return updated, nil
}

// Release undoes [Writer.Hold], at the same cost, and opens the gate if no other holder is left.
// It succeeds if holder has no hold, so it also opens the gate of a new pod.
func (w *Writer) Release(ctx context.Context, pod *corev1.Pod, gate corev1.PodConditionType, holder Holder) (*corev1.Pod, error) {
	updated, err := w.changeHolders(ctx, pod, gate, holder, Holder.removeFrom)
	if err != nil {
		return nil, fmt.Errorf("release gate %q: %w", gate, err)
	}
	return updated, nil
}

type holdersEdit func(Holder, []Holder) ([]Holder, error)

func (w *Writer) changeHolders(ctx context.Context, pod *corev1.Pod, gate corev1.PodConditionType, holder Holder, edit holdersEdit) (*corev1.Pod, error) {
	// The holders share one message, so a write is right only for the list that it was made from.
	locked := *w
	locked.options.Lock = true
	if err := errors.Join(locked.validate(pod, gate), holder.validate()); err != nil {
		return nil, err
	}
	if gate == updateGate {
		return nil, errors.New("in-place updates open and close this gate, and keep no list of holders: use another")
	}
	if !slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate}) {
		return nil, fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, ErrNoGate)
	}
	pauses := wait.Backoff{Duration: 5 * time.Millisecond, Factor: 2, Jitter: 1, Steps: math.MaxInt, Cap: 500 * time.Millisecond}
	for {
		updated, writeErr := locked.setHolders(ctx, pod, gate, holder, edit)
		if !apierrors.IsConflict(writeErr) || w.options.Lock {
			return updated, writeErr
		}
		select {
		case <-ctx.Done():
		case <-time.After(pauses.Step()):
		}
		if ctx.Err() != nil {
			return nil, errors.Join(ctx.Err(), writeErr)
		}
		live, err := w.live(ctx, pod, false)
		if err != nil {
			return nil, err
		}
		if live.ResourceVersion == pod.ResourceVersion {
			// No other write won, so trying again would never end.
			return nil, writeErr
		}
		pod = live
	}
}

// setHolders writes even if the edit changes nothing: only the server can say that pod is not stale.
func (w *Writer) setHolders(ctx context.Context, pod *corev1.Pod, gate corev1.PodConditionType, holder Holder, edit holdersEdit) (*corev1.Pod, error) {
	holders, err := Holders(pod, gate)
	if err != nil {
		return nil, err
	}
	if holders, err = edit(holder, holders); err != nil {
		return nil, err
	}
	condition, err := heldBy(gate, holders)
	if err != nil {
		return nil, err
	}
	return w.Set(ctx, pod, condition)
}
