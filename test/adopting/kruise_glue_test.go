package adopting_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apps "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	clientset "k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
	podadapter "github.com/podupdate/podupdate/podadapter/compat"
	"github.com/podupdate/podupdate/storage"
	"github.com/podupdate/podupdate/test/adopting/internal/revisionadapter"
)

// This file is the glue of docs/kruise.md, in the names that a fork of Kruise has to use.

type UpdateOptions struct {
	IgnoreVolumeClaimTemplatesHashDiff bool
	GracePeriodSeconds                 int32
	AdditionalFuncs                    []func(*v1.Pod)
	GetRevision                        func(*apps.ControllerRevision) string
	Revisions                          []*apps.ControllerRevision
	Recorder                           record.EventRecorder
}

type realControl struct {
	control         *kruise.Control
	revisionAdapter revisionadapter.Interface
}

func New(c client.Client, r revisionadapter.Interface) Interface {
	adapter, options := &podadapter.AdapterRuntimeClient{Client: c}, controlOptions()
	options.KubeletVersion = func(ctx context.Context, name string) (string, error) {
		node := &v1.Node{}
		err := c.Get(ctx, client.ObjectKey{Name: name}, node)
		return node.Status.NodeInfo.KubeletVersion, err
	}
	return &realControl{kruise.NewControl(adapter.ForUpdater(), options), r}
}

func NewForTypedClient(c clientset.Interface, r revisionadapter.Interface) Interface {
	return &realControl{kruise.NewControl((&podadapter.AdapterTypedClient{Client: c}).ForUpdater(), controlOptions()), r}
}

func NewForInformer(i coreinformers.PodInformer, r revisionadapter.Interface) Interface {
	return &realControl{kruise.NewControl((&podadapter.AdapterInformer{PodInformer: i}).ForUpdater(), controlOptions()), r}
}

func controlOptions() kruise.Options {
	return kruise.Options{
		Server: utilclient.GetCurrentServerVersion(), Clock: Clock,
		VerticalScaling: utilfeature.DefaultFeatureGate.Enabled(features.InPlaceWorkloadVerticalScaling),
		EnvFromMetadata: utilfeature.DefaultFeatureGate.Enabled(features.InPlaceUpdateEnvFromMetadata),
	}
}

func (opts *UpdateOptions) workload() kruise.Workload {
	return kruise.Workload{
		GracePeriod: time.Duration(opts.GracePeriodSeconds) * time.Second, Recorder: opts.Recorder,
		RecreateOnClaimChange: !opts.IgnoreVolumeClaimTemplatesHashDiff &&
			utilfeature.DefaultFeatureGate.Enabled(features.RecreatePodWhenChangeVCTInCloneSetGate),
	}
}

func (c *realControl) CanUpdateInPlace(from, to *apps.ControllerRevision, opts *UpdateOptions) bool {
	return c.control.CanUpdateInPlace(from, to, opts.workload())
}

func (c *realControl) Update(pod *v1.Pod, from, to *apps.ControllerRevision, opts *UpdateOptions) UpdateResult {
	marked, hash := &v1.Pod{}, to.Name
	if opts.GetRevision != nil {
		hash = opts.GetRevision(to)
	}
	c.revisionAdapter.WriteRevisionHash(marked, hash)
	for _, mark := range opts.AdditionalFuncs {
		mark(marked)
	}
	marks := kruise.Marks{Labels: marked.Labels, Annotations: marked.Annotations}
	result, err := c.control.Update(context.TODO(), pod, from, to, opts.workload(), marks)
	return UpdateResult{
		InPlaceUpdate: result.Phase != inplace.NeedsRecreate, UpdateErr: err,
		DelayDuration: result.RequeueAfter, NewResourceVersion: result.Pod.ResourceVersion,
	}
}

func (c *realControl) Refresh(pod *v1.Pod, opts *UpdateOptions) RefreshResult {
	opts = cmp.Or(opts, &UpdateOptions{})
	result, err := c.control.Refresh(context.TODO(), pod, opts.Revisions, opts.workload())
	return RefreshResult{RefreshErr: err, DelayDuration: result.RequeueAfter}
}

func DefaultCheckInPlaceUpdateCompleted(pod *v1.Pod) error {
	if kruise.Updating(pod) {
		return errors.New("the in-place update is unfinished")
	}
	return nil
}

// UpdatingFirst lets a fix reach the pods that hold a rollout up.
func UpdatingFirst(pods []*v1.Pod, indexes []int) []int {
	updating := func(i int) bool { return kruise.Updating(pods[i]) }
	others := slices.DeleteFunc(slices.Clone(indexes), updating)
	return append(slices.DeleteFunc(indexes, func(i int) bool { return !updating(i) }), others...)
}

// NeedsNewVolumes reports whether a StatefulSet's pod lacks a claim.
func NeedsNewVolumes(pod *v1.Pod, set string, claims []v1.PersistentVolumeClaim) bool {
	result, err := storage.Check(pod, storage.Workload{Templates: claims, Naming: storage.ByOrdinal(set)}, storage.Cluster{})
	return err == nil && result.Action == storage.RecreatePod
}

func ignorePodUpdateEvent(oldPod, curPod *v1.Pod) bool {
	return !kruise.NeedsRefresh(oldPod) && !kruise.NeedsRefresh(curPod)
}
