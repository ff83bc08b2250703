package inplace

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/record"
)

// firstImage returns the spec's image before the unfinished changes of it, if there are any.
func firstImage(r *record.Restart) string {
	if len(r.Earlier) > 0 {
		return r.Earlier[0]
	}
	return r.Before
}

// noteRestart records a container as it is ahead of a write that restarts it.
func noteRestart(c *containerChange, entry *record.Container, newImage bool) {
	if entry.Restart == nil {
		entry.Restart = &record.Restart{ContainerID: c.status.ContainerID, ImageID: c.status.ImageID, Count: c.status.RestartCount}
	}
	r := entry.Restart
	r.Writes++
	r.Agent, r.Foreign = c.agent && (r.Writes == 1 || r.Agent), false
	if newImage {
		if r.Before != "" && !slices.Contains(r.Earlier, r.Before) && len(r.Earlier) < record.MaxEarlier {
			r.Earlier = append(r.Earlier, r.Before)
		}
		r.Before, r.Applied, r.LastID = c.Image, c.applied, ""
		if c.status.ContainerID != r.ContainerID {
			r.LastID = c.status.ContainerID
		}
	}
	if entry.Settling = nil; entry.Env != nil {
		if entry.Env.Overtaken && !entry.Env.Restarted {
			// They are only one of two that this container may have.
			entry.Env.Values = ""
		}
		entry.Env.Restarted, entry.Env.Overtaken = true, newImage && overtakes(c, r)
	}
}

// overtakes reports whether c goes back to an earlier image of r before the kubelet has shown that
// it saw the ones in between.
func overtakes(c *containerChange, r *record.Restart) bool {
	unseen := c.status.State.Running != nil && (c.status.ContainerID == r.ContainerID || len(r.Earlier) > 1)
	// Admission may have given the earlier images another registry.
	return unseen && slices.ContainsFunc(r.Earlier, func(image string) bool { return path.Base(image) == path.Base(c.image) })
}

// unnoteRestart takes back a write that never took effect.
func unnoteRestart(entry *record.Container) {
	if entry.Env != nil {
		entry.Env.Restarted = false
	}
	if entry.Restart != nil {
		if entry.Restart.Writes--; entry.Restart.Writes <= 0 {
			entry.Restart = nil
		}
	}
}

func finishRestart(c container, status *corev1.ContainerStatus, entry *record.Container) {
	entry.Planned += restartsSoFar(entry.Restart, status)
	byAgent := entry.Restart.Agent
	entry.Updated, entry.Restart = true, nil
	if r := entry.Resize; r != nil && (r.Restarts || r.Superseded && c.mayRestartToResize()) {
		// The image has arrived, and the resize's own restart is still to come.
		entry.Restart = &record.Restart{ContainerID: status.ContainerID, ImageID: status.ImageID, Count: status.RestartCount, Writes: 1}
		return
	}
	switch env := entry.Env; {
	case env == nil || !env.Restarted:
	case env.ContainerID == status.ContainerID && !byAgent:
		// A change that was undone in time leaves the old container running, with its old env.
		env.Restarted, env.Overtaken = false, false
	case env.Overtaken:
		env.Restarted, env.ContainerID = false, status.ContainerID
	default:
		entry.Env = nil
	}
}

// forgetDroppedImage owes the image again if the spec still has the one from before our write.
func (o *observation) forgetDroppedImage(c container, status *corev1.ContainerStatus, entry *record.Container) {
	r := entry.Restart
	if r == nil || r.Before == "" || r.Before != c.Image {
		return
	}
	entry.Image, entry.RestartOwed = r.Applied, slices.Contains(o.options.Restart.Containers, c.Name)
	o.dropped, o.unsaved = append(o.dropped, c), true
	if status.ContainerID == cmp.Or(r.LastID, r.ContainerID) && status.State.Running != nil || r.ContainerID == "" {
		unnoteRestart(entry)
	} else if len(r.Earlier) == 0 {
		// The write may have landed and been undone by someone else, which is a rollback.
		r.Earlier = []string{r.Before}
	}
	r.Before, r.Applied, r.LastID = "", "", ""
}

// judgeRestart reports whether the container runs what the spec now says.
func (o *observation) judgeRestart(c container, status *corev1.ContainerStatus, entry *record.Container) (Status, bool) {
	r := entry.Restart
	if status.State.Running == nil {
		return o.judgeDown(c, status, r), false
	}
	old, doubtful := readRestart(c, status, r)
	if r.Agent && entry.Env != nil && !entry.Env.Describes(status.ContainerID) {
		// It may have the right values already, and then no agent will restart it.
		old = false
	}
	switch {
	case old && r.Agent:
		return o.waiting(ReasonAwaitingAgent, "container "+c.Name+" has not been restarted"), false
	case old:
		return o.waiting(ReasonRestarting, "the old container "+c.Name+" is still running"), false
	case !status.Ready:
		return o.waiting(ReasonContainerNotReady, "container "+c.Name+" runs, but is not ready"), false
	case !doubtful, o.options.Witness != nil && status.ContainerID != r.ContainerID && o.options.Witness(o.pod, c.Name):
		return Status{}, true
	case status.ContainerID == r.ContainerID:
		// It looks no different while the kubelet is stopping it, so give that time too.
		stopping := min(ptr.Deref(o.pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds), 60)
		return o.believe(c, status, entry, time.Duration(stopping)*time.Second)
	}
	return o.believe(c, status, entry, 0)
}

// readRestart says whether a running container is for certain not the one that the spec asks
// for, and otherwise whether there is room for doubt. No one field tells: a crash brings a new
// containerID, and another name for the same content keeps its imageID and status.image.
func readRestart(c container, status *corev1.ContainerStatus, r *record.Restart) (old, doubtful bool) {
	first, sameID := firstImage(r), status.ContainerID == r.ContainerID
	// More restarts than writes means that something crashed.
	doubtful = status.RestartCount-r.Count > r.Writes
	if first == "" {
		// An agent's restart looks like any crash. A resize that is undone in time causes none.
		return sameID && r.Agent, doubtful || sameID || r.Agent || r.Writes > 1
	}
	before, after := imageref.Parse(r.ImageID), imageref.Parse(status.ImageID)
	named := imageref.Same(status.Image, c.Image)
	changed := before.Digest != "" && after.Digest != "" && before.Digest != after.Digest
	// One content has different digests in different repositories.
	otherContent := changed && before.SameRepository(after)
	// The kubelet may have run a superseded image, and need not restart one that is back.
	back := slices.Contains(r.Earlier, c.Image) || len(r.Earlier) == record.MaxEarlier || r.Before == ""
	switch {
	case c.Image == first:
		return otherContent && !named, true
	case sameID, status.ContainerID == r.LastID && !back:
		return true, true
	}
	// A tag that has moved gives the old name new content.
	plain := changed && named || otherContent && !imageref.Same(status.Image, first)
	return false, doubtful || len(r.Earlier) > 0 || !plain
}

// judgeDown says why a container is not running. r is nil once its restart is history.
func (o *observation) judgeDown(c container, status *corev1.ContainerStatus, r *record.Restart) Status {
	reason, message := whyDown(status)
	waiting := o.waiting(ReasonRestarting, sentence("container "+c.Name+" is not running", message))
	if o.pod.Spec.NodeName == "" {
		scheduled := ptr.Deref(condition.Get(o.pod, corev1.PodScheduled), corev1.PodCondition{})
		return o.waiting(ReasonNotScheduled, sentence("the pod is not scheduled", scheduled.Message))
	}
	sameID := r != nil && status.ContainerID == cmp.Or(r.LastID, r.ContainerID)
	if reason == "" || sameID && (status.State.Terminated != nil || status.State.Waiting.Reason == "CrashLoopBackOff") {
		return waiting
	}
	// The last image's failure lingers in the status for a moment after a new one is set.
	ours := reason == ReasonImagePullFailed && strings.Contains(message, strconv.Quote(c.Image))
	since := ptr.Deref(o.progress.Since, time.Time{})
	if left := since.Add(o.settlePeriod()).Sub(o.now); !ours && r != nil && left > 0 {
		return waiting.or(Status{RequeueAfter: left})
	}
	return Status{Phase: Stalled, Reason: reason, Message: "container " + c.Name + ": " + message, Since: since}
}

// whyDown returns the kubelet's words, and a reason if they tell of a failure.
func whyDown(status *corev1.ContainerStatus) (Reason, string) {
	if exited := status.State.Terminated; exited != nil {
		return ReasonContainerCrashed, describeExit(exited)
	}
	waiting := status.State.Waiting
	if waiting == nil {
		return "", ""
	}
	message := sentence(waiting.Reason, waiting.Message)
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError",
		"RegistryUnavailable", "SignatureValidationFailed":
		return ReasonImagePullFailed, message
	case "CrashLoopBackOff", "RunContainerError", "CreateContainerError", "CreateContainerConfigError",
		"PreCreateHookError", "PreStartHookError", "PostStartHookError":
		if exited := status.LastTerminationState.Terminated; exited != nil {
			message += "; it last " + describeExit(exited)
		}
		return ReasonContainerCrashed, message
	}
	return "", message
}

func describeExit(exited *corev1.ContainerStateTerminated) string {
	return sentence(fmt.Sprintf("exited with code %d (%s)", exited.ExitCode, exited.Reason), exited.Message)
}
