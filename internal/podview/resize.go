package podview

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/newer"
)

// The conditions that replace status.resize from 1.33.
const (
	ResizePending    corev1.PodConditionType = "PodResizePending"
	ResizeInProgress corev1.PodConditionType = "PodResizeInProgress"
)

// A ResizeState is the kubelet's word for a resize. It is empty if the kubelet says nothing.
type ResizeState string

// The states that both status.resize and the conditions have.
const (
	Deferred   ResizeState = "Deferred"
	Infeasible ResizeState = "Infeasible"
	InProgress ResizeState = "InProgress"
)

// A ResizeReport is what the kubelet says about the pod's resize, in either version's form.
type ResizeReport struct {
	State   ResizeState
	Message string
	// Current says that it is known to speak of the present spec.
	Current bool
	// Failing says that the kubelet has tried the resize in vain, and keeps trying. It says so
	// from 1.33.
	Failing bool
	// Since is by the node's clock. It is zero before 1.33.
	Since time.Time
}

// IsPutOff reports whether the kubelet has no room for the resize, and so has not begun it.
func (r ResizeReport) IsPutOff() bool { return r.State == Deferred || r.State == Infeasible }

// RestartsToGet reports whether c runs with other amounts than these, of a resource that it restarts for.
func (c Container) RestartsToGet(amounts Amounts, status *corev1.ContainerStatus) bool {
	for s := range Slots {
		if !c.RestartsToResize(s.Resource()) {
			amounts[s] = ""
		}
	}
	return c.TellsSize(status) && !c.Shows(amounts, status)
}

// ResizeReportOf reads the report. That a resize is pending counts before one in progress.
func ResizeReportOf(pod *corev1.Pod) ResizeReport {
	for _, name := range [...]corev1.PodConditionType{ResizePending, ResizeInProgress} {
		if c := condition.Get(pod, name); c != nil && c.Status == corev1.ConditionTrue {
			generation, known := newer.ObservedGeneration(c)
			report := ResizeReport{State: ResizeState(c.Reason), Message: c.Message, Current: known && generation == pod.Generation}
			if report.Since = c.LastTransitionTime.Time; name == ResizeInProgress {
				// Its only reason is Error, which the kubelet retries.
				report.State, report.Failing = InProgress, c.Reason == "Error"
			}
			return report
		}
	}
	return ResizeReport{State: ResizeState(pod.Status.Resize)}
}

// QoSClass returns the class that the pod has once the named containers have the given amounts.
// Any amounts for [PodLevelName] decide it alone.
func QoSClass(pod *corev1.Pod, resized map[string]Amounts) corev1.PodQOSClass {
	guaranteed, bestEffort := true, true
	for c := range Containers(&pod.Spec) {
		amounts, ok := resized[c.Name]
		if podLevel := resized[PodLevelName]; podLevel != (Amounts{}) {
			amounts = podLevel
		} else if !ok {
			amounts = c.Amounts()
		}
		for s := range Slots {
			bestEffort = bestEffort && !amounts.Has(s)
			guaranteed = guaranteed && amounts.Has(s) && amounts[s.Request()] == amounts[s.Limit()]
		}
	}
	switch {
	case guaranteed:
		return corev1.PodQOSGuaranteed
	case bestEffort:
		return corev1.PodQOSBestEffort
	}
	return corev1.PodQOSBurstable
}
