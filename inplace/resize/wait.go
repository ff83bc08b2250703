package resize

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// This file has the reasons to send a resize later. Each function returns an empty status if it has none.

// awaitRun is for a higher limit that the pod's cgroup has too, which reaches only a container that runs.
func awaitRun(pod *corev1.Pod, work *plan.Work, now time.Time) inplace.Status {
	for _, c := range work.Resizes() {
		switch {
		case len(work.LimitsAwaitingRun(c)) == 0:
		case !podview.StaysUp(c.Status, now):
			return observe.AwaitingRun(pod, c.Container, &record.Record{}, now)
		case c.RestartsToGet(c.From, c.Status) && !podview.ResizeReportOf(pod).IsPutOff():
			return inplace.Status{Reason: reason.Restarting, Message: c.Noun() + " is about to restart for an earlier resize"}
		}
	}
	return awaitCPU(pod, work)
}

// awaitCPU is for less memory, which with a restart could cost a higher CPU limit that is on its way.
func awaitCPU(pod *corev1.Pod, work *plan.Work) inplace.Status {
	// One that fails may need this very write.
	if !work.LowersPodMemory(work.Resizes()) || podview.ResizeReportOf(pod).Failing {
		return inplace.Status{}
	}
	restarts := slices.ContainsFunc(work.Resizes(), (*plan.ContainerWork).ResizesByRestart)
	for c := range podview.Containers(&pod.Spec) {
		status := podview.StatusOf(pod, c.Name)
		if !podview.IsRunning(status) || status.Resources == nil {
			continue
		}
		if !c.Amounts().Only(podview.CPULimit).ShownIn(status) && (restarts || c.RestartsToGet(c.Amounts(), status)) {
			return inplace.Status{Reason: reason.Resizing, Message: c.Noun() + " does not have its new CPU limit yet"}
		}
	}
	return inplace.Status{}
}

// awaitUpdates is for the update of any owner that the resize would disturb. It goes by the records
// as they are stored, because that is what their Updaters resume from.
func awaitUpdates(pod *corev1.Pod, work *plan.Work) (inplace.Status, error) {
	if len(work.Resizes()) == 0 {
		return inplace.Status{}, nil
	}
	for _, key := range record.ProgressKeys(pod.Annotations) {
		update, err := record.Read(pod.Annotations, key)
		if err != nil {
			return inplace.Status{}, err
		}
		if why := clash(&update, work); why != "" {
			return inplace.Status{Reason: reason.OtherOwner, Message: "the update in annotation " + key + " " + why}, nil
		}
	}
	return inplace.Status{}, nil
}

func clash(update *record.Record, work *plan.Work) string {
	for _, entry := range update.Containers() {
		if entry.Resize != nil {
			// The kubelet judges a pod's resizes as one, so the update would get the verdict on ours.
			return "is resizing the pod"
		}
	}
	for _, c := range work.Resizes() {
		entry := update.Container(c.Name)
		switch {
		case hasUnconfirmedSize(update, c.Container):
			// Until then the Updater compares its template with the pod, and would put its own value back.
			return "has yet to confirm the size of " + c.Noun()
		case c.Restarts() && (update.State() == record.Disrupting || entry.Env != nil):
			return "has restarts of its own to finish"
		case len(work.LimitsAwaitingRun(c)) > 0 && (update.Drain() != nil || entry.Restart != nil):
			return "may stop " + c.Noun() + ", and a higher limit reaches only one that runs"
		}
	}
	// The Updater would take the stale value for its own doing, and may ask for a new pod.
	followed := func(change inplace.Change) bool {
		return change.Reason == reason.StaleEnv && update.Container(podview.ContainerAt(change.Path)).Env != nil
	}
	if slices.ContainsFunc(work.Changes, followed) {
		return "is renewing env vars that read these values"
	}
	return ""
}

func hasUnconfirmedSize(update *record.Record, c podview.Container) bool {
	for s := range podview.Slots {
		if _, listed := update.Unconfirmed()[c.SlotPath(s)]; listed {
			return true
		}
	}
	return false
}
