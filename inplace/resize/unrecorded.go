package resize

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// This file is for resizes of which the pod has no record. It makes one up, in memory, so that they
// are judged like any other.

// inferRecord returns what the pod itself shows of earlier resizes: the limits that are in force, and
// the resizes that the kubelet has put off.
func inferRecord(pod *corev1.Pod) record.Record {
	var draft record.Draft
	putOff := podview.ResizeReportOf(pod).IsPutOff()
	if podLevel, status := podview.PodLevel(pod), podview.StatusOf(pod, podview.PodLevelName); putOff && !podLevel.Shows(podLevel.Amounts(), status) {
		draft.AwaitResize(podLevel.Name, false)
	}
	for c := range podview.Containers(&pod.Spec) {
		status := podview.StatusOf(pod, c.Name)
		if status.Resources == nil || c.Shows(c.Amounts(), status) {
			continue
		}
		if putOff {
			draft.AwaitResize(c.Name, false)
		}
		for _, limit := range podview.Limits() {
			if inForce := podview.AmountsOf(*status.Resources); inForce.Has(limit) {
				draft.AskIncrease(status, pod.Status.PodIP, limit, inForce[limit])
			}
		}
	}
	return draft.Record
}

// unrecorded holds a pod's status against the sizes that the named containers got at the time written.
// It takes the status to have looked the same since then. With no such time, it believes the status.
func unrecorded(pod *corev1.Pod, names []string, written, now time.Time, deadline, settlePeriod time.Duration) observe.Facts {
	firstLook := now.Add(-settlePeriod)
	if written.IsZero() {
		written = firstLook.Add(-settlePeriod)
	} else if written.After(firstLook) {
		firstLook = written
	}
	var draft record.Draft
	draft.BeginWait(written, deadline, settlePeriod)
	for _, name := range names {
		c, _ := podview.FindSized(pod, name)
		// A node that does not report a container's size does not change it either. The pod's own size
		// may be missing only from the Go types.
		status := podview.StatusOf(pod, name)
		if c.IsPodLevel() || status.Resources != nil || !podview.IsRunning(status) && !c.RunsOnce() {
			draft.AwaitResize(name, false)
		}
	}
	first := observe.Pod(pod, &draft.Record, firstLook, observe.Options{})
	return observe.Pod(pod, &first.Record, now, observe.Options{})
}
