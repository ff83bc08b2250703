package inplace

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/podadapter"
)

// retryPeriod is how often a refused write or a failed pull is tried again. No change of the
// pod announces that the cause is gone.
const retryPeriod = 30 * time.Second

// weighObstacles adds to the plan what the cluster has said about it.
func (u *update) weighObstacles() {
	if len(u.seen.infeasible) > 0 && len(u.freeResizes()) == 0 && !u.supersedesResize() {
		for _, c := range u.seen.infeasible {
			u.add(c.path(".resources"), EffectRecreate, ReasonResizeInfeasible, u.seen.status.Message)
		}
	}
	refusal := u.progress.Refusal
	if refusal == nil {
		return
	}
	resizes := u.changesWhere((*containerChange).resizes)
	switch reason := Reason(refusal.Reason); {
	case refusal.Target != u.target.id(u.stamp), len(u.changes) == 0 && !u.owesStamp(), refusal.Resize && len(resizes) == 0:
		u.progress.Refusal, u.seen.unsaved = nil, true
	case needsNewPod(reason) && refusal.Resize:
		for _, c := range resizes {
			u.add(c.path(".resources"), EffectRecreate, reason, refusal.Message)
		}
	case needsNewPod(reason):
		u.add("spec", EffectRecreate, reason, refusal.Message)
	}
}

// noteDroppedImages stalls on an image that the server did not change, even if its answer was
// lost. Admission may also have rewritten the new name into the old one, which is no loss.
func (u *update) noteDroppedImages() {
	for _, c := range u.seen.dropped {
		entry, want := u.progress.Container(c.Name), u.target.contents.Images[c.Name]
		if entry.Image != want && u.target.options.sameImage(c.Image, want) {
			entry.Image = ""
		} else if u.progress.Refusal == nil {
			u.refuse(false, ReasonChangeDropped, droppedMessage([]string{c.path(".image")}))
		}
	}
}

func droppedMessage(paths []string) string {
	return "the server accepted the write, but did not take the new value of " + strings.Join(paths, ", ")
}

// refuse keeps the first message of a kind: writing each new one would wake the caller again.
func (u *update) refuse(resize bool, reason Reason, message string) {
	if old := u.progress.Refusal; old == nil || old.Reason != string(reason) {
		u.progress.Refusal = &record.Refusal{
			Target: u.target.id(u.stamp), Resize: resize, Failure: record.NewFailure(string(reason), message, u.now),
		}
		u.seen.unsaved = true
	}
}

// retry lets the pod serve, and asks with a dry run whether the refused write would now pass.
func (u *update) retry() (Step, error) {
	step, err := u.restRefused()
	if err != nil || step.Write != nil || u.hold {
		return step, err
	}
	if u.progress.Refusal.Resize {
		step, err = u.sendResize(step.Status, u.changesWhere((*containerChange).resizes))
	} else {
		patch := u.changePatch(u.containers)
		step, err = u.send(step.Status, "", patch)
		step.sent = patch
	}
	if err == nil {
		step.Write.DryRun = true
	}
	return step, err
}

func (u *update) restRefused() (Step, error) {
	status := failed(u.progress.Refusal.Failure)
	status.RequeueAfter = retryPeriod
	return u.rest(status)
}

// afterChange weighs the outcome of a write that had some of the target's values.
func (s Step) afterChange(answer *corev1.Pod, sendErr error) (Step, error) {
	u, stop := s.update, Step{Result: s.Result}
	reason, message, dropped := Reason(""), "", []string(nil)
	if sendErr != nil {
		if reason, message = classify(sendErr); reason == "" {
			return stop, sendErr
		}
	} else if dropped = u.droppedFrom(s.sent, answer); len(dropped) > 0 {
		reason, message = ReasonChangeDropped, droppedMessage(dropped)
	} else if !s.Write.DryRun {
		return nextStep(answer, u.target, u.cluster, u.now, u.hold)
	}

	pod := u.pod
	if sendErr == nil && !s.Write.DryRun {
		pod = answer
	}
	// Look again: u's record already holds what the write would have done.
	again, err := newUpdate(pod, u.target, u.cluster, u.now)
	if err != nil {
		return stop, errors.Join(sendErr, err)
	}
	if reason == "" {
		return again.afterDryRun()
	}
	if err := again.noteDropped(u.pod, dropped); err != nil {
		return stop, err
	}
	for _, c := range u.containers {
		// No restart is recorded for these, from which the next look could tell.
		if c.runsOnce() && slices.Contains(dropped, c.path(".image")) {
			again.progress.Container(c.Name).Image = c.applied
		}
	}
	again.noteOwedIfUnstamped()
	again.refuse(s.sent.resizes(), reason, message)
	if reason != ReasonWriteDenied {
		sendErr = nil
	}
	return again.afterRefusal(sendErr)
}

// noteDropped unconfirms what a write did not change. old is the pod before it, and has the stamp
// from before too.
func (u *update) noteDropped(old *corev1.Pod, paths []string) error {
	before, err := newUpdate(old, u.target, u.cluster, u.now)
	for _, path := range paths {
		if err == nil && !strings.HasSuffix(path, ".image") {
			u.progress.Unconfirm(path, before.beforeChange(path))
		}
	}
	return err
}

// afterRefusal records the refusal, reopens the gate, and ends the pass with cause.
func (u *update) afterRefusal(cause error) (step Step, err error) {
	final := needsNewPod(Reason(u.progress.Refusal.Reason))
	if final {
		u.weighObstacles()
	}
	if u.plan, err = u.conclude(); err != nil {
		return Step{}, errors.Join(cause, err)
	}
	if final {
		step, err = u.rest(u.impossible())
	} else {
		step, err = u.restRefused()
	}
	return step.endingWith(cause, err)
}

// afterDryRun lifts the refusal. It waits a little first, so that a server which passes every
// dry run and fails every write cannot make us drain the pod in a tight loop.
func (u *update) afterDryRun() (step Step, err error) {
	if u.plan, err = u.conclude(); err != nil {
		return Step{}, err
	}
	status := u.pending("the server would now accept the change")
	if left := u.progress.Refusal.Since.Add(u.target.options.SettlePeriod).Sub(u.now); left > 0 {
		status.RequeueAfter = left
		return u.idle(status), nil
	}
	u.progress.Refusal = nil
	return u.record(status)
}

// classify returns no reason for an error that says nothing about the change.
func classify(err error) (Reason, string) {
	var api apierrors.APIStatus
	if !errors.As(err, &api) || podadapter.IsPodReplaced(err) || podadapter.IsPodMissing(err) {
		return "", ""
	}
	status := api.Status()
	switch {
	case podadapter.IsResizeUnsupported(err):
		return ReasonRefusedInPlace, sentence("the server has no pods/resize", status.Message)
	case apierrors.HasStatusCause(err, "NodeCapacity"), apierrors.HasStatusCause(err, "UnsupportedPlatform"):
		return ReasonResizeInfeasible, status.Message
	case apierrors.IsInvalid(err) && onlyInPlace(status):
		return ReasonRefusedInPlace, status.Message
	case apierrors.IsInvalid(err):
		return ReasonInvalid, status.Message
	case status.Code == http.StatusForbidden, status.Code == http.StatusBadRequest, status.Code == http.StatusInternalServerError:
		// A webhook that denies gives 400 by default, and one that is down gives 500.
		return ReasonWriteDenied, status.Message
	}
	return "", ""
}

// onlyInPlace reports whether every cause of a 422 is one that a new pod would not meet. The
// server has no code for that, so this goes by its words; a cause that it does not know stalls
// the update rather than costing the pod.
func onlyInPlace(status metav1.Status) bool {
	// A webhook's words are its author's, and so are the values that the server quotes.
	if status.Details == nil || len(status.Details.Causes) == 0 || strings.HasPrefix(status.Message, "admission webhook") {
		return false
	}
	values := regexp.MustCompile(`"(\\.|[^"\\])*"`)
	phrases := []string{
		"pod updates may not", "immutable", "are mutable", "qos", "cannot be resized", "cannot be removed",
		"cannot be decreased", "cannot be added", "without support for resize", "not allowed for non-sidecar",
		"existing toleration can not be modified", "previous value", "must not update from",
	}
	return !slices.ContainsFunc(status.Details.Causes, func(cause metav1.StatusCause) bool {
		// An admission policy's cause has no field.
		message := strings.ToLower(values.ReplaceAllString(cause.Message, ""))
		return cause.Field == "" || !slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
	})
}

func (p *podPatch) containers() []containerPatch {
	if p.Spec == nil {
		return nil
	}
	return slices.Concat(p.Spec.InitContainers, p.Spec.Containers)
}

func (p *podPatch) resizes() bool {
	return slices.ContainsFunc(p.containers(), func(c containerPatch) bool { return c.Resources != nil })
}

// droppedFrom returns the paths that patch set and the server's answer does not reflect.
// Admission may rewrite a value, so one that changed at all counts as written. Resources have to
// match: they are compared with the pod again at each step.
func (u *update) droppedFrom(patch *podPatch, answer *corev1.Pod) (paths []string) {
	for key := range patch.Metadata.Labels {
		_, exact := u.target.options.Labels[key]
		if sameEntry(answer.Labels, u.pod.Labels, key) || exact && !sameEntry(answer.Labels, u.target.options.Labels, key) {
			paths = append(paths, labelPath(key))
		}
	}
	for key := range patch.Metadata.Annotations {
		if sameEntry(answer.Annotations, u.pod.Annotations, key) {
			paths = append(paths, annotationPath(key))
		}
	}
	if spec := patch.Spec; spec != nil {
		if spec.Tolerations != nil && equality.Semantic.DeepEqual(answer.Spec.Tolerations, u.pod.Spec.Tolerations) {
			paths = append(paths, tolerationsPath)
		}
		if spec.ActiveDeadlineSeconds != 0 && equality.Semantic.DeepEqual(answer.Spec.ActiveDeadlineSeconds, u.pod.Spec.ActiveDeadlineSeconds) {
			paths = append(paths, deadlinePath)
		}
	}
	for _, sent := range patch.containers() {
		c, got := u.findChange(sent.Name), findContainer(&answer.Spec, sent.Name)
		if got.Container == nil || sent.Image != "" && got.Image == c.Image && (c.respell || !u.target.options.sameImage(got.Image, sent.Image)) {
			paths = append(paths, c.path(".image"))
			continue
		}
		for s := range slots {
			if sent.Resources != nil && c.from[s] != c.to[s] && amountsOf(got.Resources)[s] != c.to[s] {
				paths = append(paths, c.slotPath(s))
			}
		}
	}
	slices.Sort(paths)
	return paths
}
