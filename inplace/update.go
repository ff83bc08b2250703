package inplace

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/record"
)

// An update is one look at one pod. It joins what is left to write with what the kubelet has
// yet to show, and edits its own copy of the progress record for the write that it chooses.
type update struct {
	planner
	seen  observation
	stamp *record.Encoded
	plan  Plan
	// hold says to start nothing.
	hold bool
	// stored is the state of the record on the pod.
	stored record.State
	// release says that the write ends a pull.
	release bool
}

func newUpdate(pod *corev1.Pod, target *Target, cluster Cluster, now time.Time) (*update, error) {
	progress, err := record.ReadProgress(pod.Annotations, target.keys.Progress)
	if err != nil {
		return nil, err
	}
	return newUpdateWith(progress, pod, target, cluster, now)
}

func newUpdateWith(progress *record.Progress, pod *corev1.Pod, target *Target, cluster Cluster, now time.Time) (*update, error) {
	stamp, err := target.stamp()
	if err != nil {
		return nil, err
	}
	now = now.UTC().Truncate(time.Millisecond)
	u := &update{
		planner: planner{pod: pod, target: target, cluster: cluster, now: now, progress: progress},
		stamp:   stamp, stored: progress.State,
	}
	if err := u.loadApplied(stamp); err != nil {
		return nil, err
	}
	u.seen = observe(pod, progress, now, &target.options)
	u.noteDroppedImages()
	u.compare()
	u.weighObstacles()
	return u, nil
}

// next chooses the step. The order keeps the pod serving for as long as possible.
func (u *update) next() (step Step, err error) {
	if u.plan, err = u.conclude(); err != nil {
		// That there is no plan is no reason to keep the pod from serving.
		step, restErr := u.rest(u.pending("there is no plan"))
		return step.endingWith(err, restErr)
	}
	switch {
	case u.plan.Verdict == Recreate, u.plan.Verdict == Blocked:
		return u.rest(u.impossible())
	case u.progress.Refusal != nil:
		return u.retry()
	case u.plan.Verdict == UpToDate && !u.owesStamp():
		return u.rest(Status{Phase: Done}.or(u.envDoubt))
	case u.hold:
		return u.rest(Status{Phase: Waiting, Reason: ReasonHeld, Message: "the update is held back"})
	}
	u.noteOwedIfUnstamped()
	if images := u.imagesToPull(); len(images) > 0 {
		return u.prePull(images)
	}
	if free := u.freeResizes(); len(free) > 0 {
		return u.resize(free)
	}
	if u.seen.resizing && !u.supersedesResize() {
		return u.rest(Status{})
	}
	batch := u.nextBatch()
	if len(batch) == 0 {
		return u.commit(nil)
	}
	if waiting, ok := u.awaitsOthers(batch); ok {
		if slices.ContainsFunc(u.containers, func(c *containerChange) bool { return c.runsOnce() && u.unblocksStart(c) }) {
			return u.commit(nil)
		}
		return u.rest(waiting)
	}
	if step, drained, err := u.drain(batch); !drained {
		return step, err
	}
	switch resizes := u.resizesWith(batch); {
	case len(resizes) == 0:
		return u.commit(batch)
	case u.readsMetadata():
		// The resize restarts a container, which has to find the new values in place.
		return u.commit(nil)
	default:
		return u.resize(resizes)
	}
}

// owesStamp reports whether the record lists differences from the stamp, which a target can
// make moot but only a commit clears.
func (u *update) owesStamp() bool {
	for _, entry := range u.progress.Containers {
		if entry.Image != "" || entry.RestartOwed {
			return true
		}
	}
	return len(u.progress.Unconfirmed) > 0
}

func (u *update) changesWhere(keep func(*containerChange) bool) []*containerChange {
	return slices.DeleteFunc(slices.Clone(u.containers), func(c *containerChange) bool { return !keep(c) })
}

// freeResizes returns the resizes that can go ahead while the pod serves.
func (u *update) freeResizes() []*containerChange {
	free := u.changesWhere(func(c *containerChange) bool { return c.resizes() && !c.resizeRestarts })
	if len(free) == 0 || !u.keepsQoS(free) {
		return nil
	}
	for name, entry := range u.progress.Containers {
		// The kubelet admits a pod's resizes as one, so ours could set off a parked restart.
		if c := u.findChange(name); entry.Resize != nil && entry.Restart != nil && u.progress.Drain == nil &&
			(c == nil || !c.resizes() || c.resizeRestarts) {
			return nil
		}
	}
	return free
}

func (u *update) keepsQoS(resizes []*containerChange) bool {
	return u.hasPodResources() || qosClass(u.pod, resizes) == qosClass(u.pod, nil)
}

// supersedesResize reports whether the target changes a resize that is still unfinished.
func (u *update) supersedesResize() bool {
	return slices.ContainsFunc(u.containers, u.supersedes)
}

func (u *update) supersedes(c *containerChange) bool {
	return c.resizes() && u.progress.Peek(c.Name).Resize != nil
}

// nextBatch returns the changes that need a drain and have the highest priority.
func (u *update) nextBatch() []*containerChange {
	top := math.MinInt
	for _, c := range u.containers {
		if u.supersedes(c) || c.resizes() && !c.resizeRestarts || u.unblocksStart(c) {
			c.priority = math.MaxInt
		}
		if c.restarts() || c.resizes() {
			top = max(top, c.priority)
		}
	}
	batch := u.changesWhere(func(c *containerChange) bool { return (c.restarts() || c.resizes()) && c.priority == top })
	// One that may never get a digest must not hold back the image that mends another.
	if slices.ContainsFunc(batch, func(c *containerChange) bool { return c.image != "" && c.status.State.Running == nil }) {
		return slices.DeleteFunc(batch, (*containerChange).awaitsDigest)
	}
	return batch
}

func (c *containerChange) awaitsDigest() bool { return c.respell && c.image == "" && !c.resizes() }

// unblocksStart reports whether c is an init container or a sidecar that gets a new image while
// the rest of the pod waits for it. It cannot wait for them in turn.
func (u *update) unblocksStart(c *containerChange) bool {
	return u.pod.Status.Phase == corev1.PodPending && c.init && c.image != "" && !c.respell && c.status.State.Running == nil
}

// awaitsOthers holds a batch back for the one before it, and for a digest to respell with.
func (u *update) awaitsOthers(batch []*containerChange) (Status, bool) {
	for name, entry := range u.progress.Containers {
		if entry.Restart != nil && u.target.options.Priorities[name] > batch[0].priority {
			return Status{}, true
		}
	}
	for _, c := range batch {
		if c.awaitsDigest() {
			if u.progress.Peek(c.Name).Restart != nil {
				return Status{}, true
			}
			return u.seen.judgeDown(c.container, c.status, nil), true
		}
	}
	return Status{}, false
}

// resizesWith returns the batch's resizes, or all if the QoS class would change in between.
func (u *update) resizesWith(batch []*containerChange) []*containerChange {
	resizes := u.changesWhere(func(c *containerChange) bool { return c.resizes() && slices.Contains(batch, c) })
	if len(resizes) > 0 && !u.keepsQoS(resizes) {
		return u.changesWhere((*containerChange).resizes)
	}
	return resizes
}

// impossible is the status of a plan that cannot be carried out in place.
func (u *update) impossible() Status {
	status := Status{Phase: NeedsRecreate}
	if u.plan.Verdict == Blocked {
		status.Phase = BlockedByPolicy
	}
	for _, change := range u.plan.Changes {
		if change.Effect != EffectRecreate {
			continue
		}
		if status.Reason == "" {
			status.Reason, status.Message = change.Reason, change.Path+": "+change.Message
		} else {
			status.Message += "; also " + change.Path
		}
	}
	if refusal := u.progress.Refusal; refusal != nil {
		status.Since = refusal.Since
	} else if len(u.seen.infeasible) > 0 {
		status.Since = u.seen.status.Since
	}
	return status
}

// begin starts the clock on a wait for the kubelet.
func (u *update) begin(limit time.Duration) {
	deadline := u.now.Add(limit)
	u.progress.Since, u.progress.Deadline = &u.now, &deadline
	u.progress.SettleMillis = max(u.target.options.SettlePeriod.Milliseconds(), 1)
}

// unchanged reports whether the record is as the pod has it.
func (u *update) unchanged() bool {
	return u.progress.Encode() == u.pod.Annotations[u.target.keys.Progress]
}

// step returns a step that sends patch, with the record if that has changed.
func (u *update) step(status Status, subresource string, patch *podPatch) (Step, error) {
	if !u.unchanged() {
		patch.annotate(u.target.keys.Progress, u.progress.Encode())
	}
	return u.send(status, subresource, patch)
}

// record returns a step that writes only the record. While the gate is closed it takes the
// gate's route, so that a webhook which denies updates of the pod cannot keep it closed.
func (u *update) record(status Status) (Step, error) {
	if len(gatesToOpen(u.pod, u.target.options.Gate)) > 0 {
		return u.step(status, statusSubresource, &podPatch{})
	}
	return u.step(status, "", &podPatch{})
}

func (u *update) send(status Status, subresource string, patch *podPatch) (Step, error) {
	step := u.idle(status)
	write, err := patch.write(u.pod, subresource)
	step.Write, step.release = write, u.release
	return step, err
}

func (u *update) idle(status Status) Step {
	return Step{Result: Result{Status: status, Plan: u.plan, Pod: u.pod}, update: u}
}

func (u *update) pending(message string) Status {
	return Status{Phase: Waiting, Reason: ReasonPending, Message: message, Since: u.now}
}
