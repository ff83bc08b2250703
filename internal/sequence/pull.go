package sequence

import (
	"slices"
	"time"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// pullPollPeriod is how often a pull is checked: it shows on no pod that the caller watches.
const pullPollPeriod = time.Second

// AfterPull takes the Puller's answer to a [Pull] action.
func AfterPull(s *State, asked Action, answer api.Status) Action {
	c, message := s.chooser(&asked.Record), ""
	switch answer.Phase {
	case outcome.Done:
		c.draft.PullSucceeded()
	case outcome.Stalled:
		c.draft.PullFailed(record.NewFailure(string(answer.Reason), answer.Message, c.Now))
	default:
		message = answer.Message
	}
	return s.withinRoom(c.keepGateRight(c.pulling(message)))
}

// LeavesPull is for a pod that has ended. Nothing is written to it, but its pull has to end too.
func LeavesPull(in Input) bool {
	stored, err := record.Read(in.Pod.Annotations, in.Target.Keys.Progress)
	return err == nil && !in.KeepPull && stored.Pull() != nil
}

// VolumeKey begins the key of an image volume among the images of a [Pull] action. The other keys
// are names of containers, which have no slash.
const VolumeKey = "volume/"

// imagesToPull returns all that the kubelet would pull after it has stopped a container, and nothing
// once the node has them all.
func (c *chooser) imagesToPull() map[string]string {
	if !c.options.PrePull || c.Pod.Spec.NodeName == "" {
		return nil
	}
	images := map[string]string{}
	for _, work := range c.Work.Containers {
		if work.GetsNewContent() && !work.RunsOnce() || work.NewImage != "" && work.AsksRegistryForDigest() {
			images[work.Name] = work.NewImage
		}
	}
	for _, volume := range c.Work.PulledVolumes() {
		images[VolumeKey+volume.Name] = volume.Reference
	}
	pull := c.draft.Pull()
	for _, image := range images {
		if pull == nil || !pull.Done || !slices.Contains(pull.Images, digest.Strings(image)) {
			return images
		}
	}
	return nil
}

// beginPullIfDue begins one for other images than the last, and again some time after a failure.
func (c *chooser) beginPullIfDue(images map[string]string) {
	var names []string
	for _, image := range images {
		names = append(names, digest.Strings(image))
	}
	slices.Sort(names)
	names = slices.Compact(names)
	pull := c.draft.Pull()
	otherImages := pull == nil || !slices.Equal(pull.Images, names)
	if retryDue := !otherImages && pull.Failure != nil && c.untilPullRetry() <= 0; otherImages || retryDue {
		c.beginUpdate()
		c.draft.BeginPull(names)
		c.beginWait(c.options.Deadline)
	}
}

// endPull ends a pull that is not going on. The record of one that succeeded stays as long as
// containers are changing, and that of one that failed as long as its update is held back.
func (c *chooser) endPull() {
	pull := c.draft.Pull()
	if pull == nil || c.KeepPull {
		return
	}
	imagesDue := c.Plan.Verdict == outcome.InPlace && c.options.PrePull && slices.ContainsFunc(c.Work.Containers, (*plan.ContainerWork).Restarts)
	successMatters := pull.Done && (imagesDue || c.isRestarting())
	failureMatters := pull.Failure != nil && imagesDue && c.Hold
	if !successMatters && !failureMatters {
		c.draft.EndPull()
	}
}

func (c *chooser) untilPullRetry() time.Duration {
	return c.draft.Pull().Failure.Since.Add(retryPeriod).Sub(c.Now)
}

func (c *chooser) pulling(message string) api.Status {
	if failure := c.draft.Pull().Failure; failure != nil {
		status := observe.Failed(*failure)
		status.RequeueAfter = c.untilPullRetry()
		return status
	}
	status := c.waiting(reason.Pulling, outcome.Sentence("the node is pulling the new images", message))
	status.RequeueAfter = pullPollPeriod
	return status
}
