package adopting_test

import (
	"context"
	"errors"
	"time"

	apps "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
)

// This file is the glue of docs/kruise.md. It names types and fields as a fork of Kruise has to, so
// that the guide can be pasted; stand-ins for those come first.

type UpdateOptions struct {
	Revisions          []*apps.ControllerRevision
	GracePeriodSeconds int32
	AdditionalFuncs    []func(*v1.Pod)
	GetRevision        func(*apps.ControllerRevision) string
}

type UpdateResult struct {
	InPlaceUpdate      bool
	UpdateErr          error
	DelayDuration      time.Duration
	NewResourceVersion string
}

type RefreshResult struct {
	RefreshErr    error
	DelayDuration time.Duration
}

func SetOptionsDefaults(opts *UpdateOptions) *UpdateOptions { return opts }

type revisionLabel struct{}

func (revisionLabel) WriteRevisionHash(pod *v1.Pod, hash string) {
	pod.Labels = map[string]string{apps.ControllerRevisionHashLabelKey: hash}
}

type realControl struct {
	control         *kruise.Control
	revisionAdapter revisionLabel
}

func workload(opts *UpdateOptions) kruise.Workload {
	return kruise.Workload{GracePeriod: time.Duration(opts.GracePeriodSeconds) * time.Second}
}

func (c *realControl) CanUpdateInPlace(from, to *apps.ControllerRevision, opts *UpdateOptions) bool {
	return c.control.CanUpdateInPlace(from, to, workload(SetOptionsDefaults(opts)))
}

func (c *realControl) Update(pod *v1.Pod, from, to *apps.ControllerRevision, opts *UpdateOptions) UpdateResult {
	opts = SetOptionsDefaults(opts)
	marked, hash := &v1.Pod{}, to.Name
	if opts.GetRevision != nil {
		hash = opts.GetRevision(to)
	}
	c.revisionAdapter.WriteRevisionHash(marked, hash)
	for _, mark := range opts.AdditionalFuncs {
		mark(marked)
	}
	marks := kruise.Marks{Labels: marked.Labels, Annotations: marked.Annotations}
	result, err := c.control.Update(context.TODO(), pod, from, to, workload(opts), marks)
	return UpdateResult{
		InPlaceUpdate: err != nil || result.Phase != inplace.NeedsRecreate, UpdateErr: err,
		DelayDuration: result.RequeueAfter, NewResourceVersion: result.Pod.ResourceVersion,
	}
}

func (c *realControl) Refresh(pod *v1.Pod, opts *UpdateOptions) RefreshResult {
	opts = SetOptionsDefaults(opts)
	result, err := c.control.Refresh(context.TODO(), pod, opts.Revisions, workload(opts))
	return RefreshResult{RefreshErr: err, DelayDuration: result.RequeueAfter}
}

func DefaultCheckInPlaceUpdateCompleted(pod *v1.Pod) error {
	status, err := kruise.Progress(pod, time.Now())
	if err == nil && status.Phase != inplace.Done {
		err = errors.New(status.String())
	}
	return err
}

func ignorePodUpdateEvent(oldPod, curPod *v1.Pod) bool {
	updating := curPod.Labels["lifecycle.apps.kruise.io/state"] == "Updating"
	return !updating && !kruise.NeedsRefresh(oldPod) && !kruise.NeedsRefresh(curPod)
}
