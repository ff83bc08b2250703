package inplace

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/sequence"
)

// A Stage is how far a pod has got towards a target. Unlike a [Phase], it says nothing of health.
type Stage string

const (
	// NotStarted means that the pod differs from the target, and no update of it is unfinished.
	NotStarted Stage = "NotStarted"
	// UnderWay means that an update has begun, for this target or an earlier one. It may be stalled.
	UnderWay Stage = "UnderWay"
	// Finished means that the pod has the target, and that the kubelet has carried it out. A crash
	// after that does not take it back.
	Finished Stage = "Finished"
)

// StageOf is for a workload's status, such as its count of updated replicas. It needs to know
// nothing of the cluster, and takes a pod that is yet to be created or has ended. It fails only for
// a pod with no baseline, or with an annotation of ours that cannot be read.
func StageOf(pod *corev1.Pod, target *Target, now time.Time) (Stage, error) {
	t := target.internal()
	stamp, err := t.StampToPlan(pod)
	if err != nil {
		return "", err
	}
	if sequence.IsSettled(pod, t, stamp) {
		return Finished, nil
	}
	state, err := sequence.AssessPlan(sequence.Input{Pod: pod, Target: t, Now: now})
	switch {
	case err != nil:
		return "", err
	case state.Record.Open():
		return UnderWay, nil
	case slices.ContainsFunc(state.Work.Changes, func(c Change) bool { return c.Effect != outcome.EffectIgnored }):
		return NotStarted, nil
	}
	return Finished, nil
}
