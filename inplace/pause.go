package inplace

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/patch"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/sequence"
)

// A PausePoint is a place where an update that restarts containers can wait for the caller. An
// update that restarts nothing meets none. A pod without the gate meets the same ones.
type PausePoint = api.PausePoint

const (
	// PauseBeforeDrain comes after pulls and restart-free resizes, while the pod still serves. It is
	// the place for a switchover.
	PauseBeforeDrain PausePoint = record.BeforeDrain
	// PauseBeforeRestart comes after the drain and the grace period, and before the first restart.
	PauseBeforeRestart PausePoint = record.BeforeRestart
	// PauseBeforeOpen comes once the new containers run, ready or not, with the gate still closed.
	PauseBeforeOpen PausePoint = record.BeforeOpen
)

// A Pause is an update that waits for [Updater.Resume].
//
// A crash or a stale cache can show the same pause again, so the work that is done at it must be safe
// to repeat: switch over if the pod is the primary, and not because it is paused.
type Pause struct {
	// Point is where the update waits. Pass it to [Updater.Resume].
	Point PausePoint `json:"point"`
	// Containers are all that the update is about to restart or, at [PauseBeforeOpen], has restarted.
	Containers []string `json:"containers"`
	// Since is when the pause began, by a controller's clock.
	Since time.Time `json:"since"`
}

func exportPause(pause *record.Pause, containers []string) *Pause {
	if pause == nil {
		return nil
	}
	return &Pause{Point: pause.Point, Containers: containers, Since: pause.Since}
}

// Resume returns the write that lets the pod's update to target go past point. It is nil unless
// that update waits there. It does no I/O, and is for callers of [NextStep].
func Resume(pod *corev1.Pod, target *Target, point PausePoint) (*Write, error) {
	write, _, err := resume(pod, target, point)
	return write, err
}

func resume(pod *corev1.Pod, target *Target, point PausePoint) (*Write, *record.Pause, error) {
	in := sequence.Input{Pod: pod, Target: target.internal()}
	action, pause, err := sequence.Resume(in, point)
	if action == nil {
		return nil, nil, err
	}
	request, err := patch.For(&sequence.State{Input: in}, action)
	if err != nil {
		return nil, nil, err
	}
	return &Write{Subresource: request.Subresource, Patch: request.Body}, pause, nil
}

// Resume records on the pod that its update to target may go past point, and returns the latest
// version of the pod that it has seen. Pass the Pod of the [Result] that told of the pause.
//
// It changes nothing else: the next Reconcile goes on, under the caller's budget. It does nothing if
// the pod has left that pause, so it is safe to repeat.
func (u *Updater) Resume(ctx context.Context, pod *corev1.Pod, target *Target, point PausePoint) (*corev1.Pod, error) {
	if u == nil || u.pods == nil {
		return pod, errNoAdapter
	}
	write, seen, err := resume(pod, target, point)
	for conflicts := 0; write != nil; conflicts++ {
		var latest *corev1.Pod
		if latest, err = write.Send(ctx, u.pods, pod, client.FieldOwner(u.options.FieldManager)); err == nil {
			return latest, nil
		}
		if !apierrors.IsConflict(err) || conflicts == maxConflicts {
			break
		}
		if latest, err = u.reread(ctx, pod); err != nil {
			break
		}
		var pause *record.Pause
		pod = latest
		if write, pause, err = resume(pod, target, point); write != nil && !pause.Since.Equal(seen.Since) {
			// The update was called off and has paused anew. The caller's work was for the last time.
			break
		}
	}
	if err != nil && pod != nil {
		err = fmt.Errorf("resuming pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return pod, err
}
