package inplace

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/record"
)

// A Puller gets images onto a pod's node ahead of an update. Package prepull has one. Both
// methods may be called any number of times, from any process.
type Puller interface {
	// Pull starts or checks the pull of images, which are by container name. The status is Done,
	// Waiting or, for a pull that has failed, Stalled with a reason.
	Pull(ctx context.Context, pod *corev1.Pod, images map[string]string) (Status, error)
	// Release removes whatever Pull has made for the pod.
	Release(ctx context.Context, pod *corev1.Pod) error
}

var errNoPuller = errors.New("pre-pulling needs an Updater with Options.Puller")

// pullPollPeriod is how often a pull is checked: it shows on no pod that the caller watches.
const pullPollPeriod = time.Second

// imagesToPull returns nothing once the node has them all.
func (u *update) imagesToPull() map[string]string {
	if !u.target.options.PrePull || !u.scheduled() {
		u.endPull()
		return nil
	}
	images, pulled := map[string]string{}, true
	for _, c := range u.containers {
		if c.image != "" && !c.runsOnce() && !c.respell {
			images[c.Name] = c.image
			pulled = pulled && u.progress.Pull != nil && u.progress.Pull.Done && slices.Contains(u.progress.Pull.Images, digest.Strings(c.image))
		}
	}
	if pulled {
		u.endPull()
		return nil
	}
	return images
}

// endPull ends a pull that is not going on. The record of one that succeeded stays as long as
// containers are changing, and that of one that failed as long as images are owed.
func (u *update) endPull() {
	pull := u.progress.Pull
	if pull == nil {
		return
	}
	owed := u.plan.Verdict == InPlace && u.target.options.PrePull && slices.ContainsFunc(u.containers, (*containerChange).replaces)
	if pull.Done && (owed || u.restarting()) || pull.Failure != nil && owed && u.hold {
		return
	}
	u.progress.Pull, u.seen.unsaved, u.release = nil, true, true
}

// prePull records its intent before anything is made, so that whoever resumes will clean up.
func (u *update) prePull(images map[string]string) (Step, error) {
	var names []string
	for image := range maps.Values(images) {
		names = append(names, digest.Strings(image))
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if pull := u.progress.Pull; pull == nil || !slices.Equal(pull.Images, names) || pull.Failure != nil && u.untilRetry() <= 0 {
		u.forgetLastUpdate()
		u.progress.Pull, u.seen.unsaved, u.release = &record.Pull{Images: names}, true, pull != nil
		u.begin(u.target.options.Deadline)
	}
	step, err := u.restWhilePulling(u.pullStatus(""))
	if err == nil && step.Write == nil && u.progress.Pull.Failure == nil {
		step.pull = images
	}
	return step, err
}

func (u *update) untilRetry() time.Duration {
	return u.progress.Pull.Failure.Since.Add(retryPeriod).Sub(u.now)
}

func (u *update) pullStatus(message string) Status {
	if failure := u.progress.Pull.Failure; failure != nil {
		status := failed(*failure)
		status.RequeueAfter = u.untilRetry()
		return status
	}
	status := u.seen.waiting(ReasonPulling, sentence("the node is pulling the new images", message))
	status.RequeueAfter = pullPollPeriod
	return status
}

// afterPull records what the Puller said.
func (u *update) afterPull(outcome Status) (Step, error) {
	switch outcome.Phase {
	case Done:
		u.progress.Pull.Done = true
	case Stalled:
		failure := record.NewFailure(string(outcome.Reason), outcome.Message, u.now)
		u.progress.Pull.Failure = &failure
	default:
		return u.restWhilePulling(u.pullStatus(outcome.Message))
	}
	u.seen.unsaved, u.release = true, true
	return u.restWhilePulling(u.pullStatus(""))
}
