package workload_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
)

// A world is one simulated set, with its controllers.
type world struct {
	*rig
	random *rand.Rand
	trace  []string
	// before is the template that an undo goes back to.
	before *corev1.PodTemplateSpec

	guarded, tellsChanges bool
	// faulty says that requests may fail, gone that the set does not exist, and jammed that its
	// controller has failed on a pod.
	faulty, gone, jammed bool
	// hurt has the UIDs of the pods that something other than the roller has taken down.
	hurt map[string]bool

	view view
	// podsStopped says that the view of the pods does not move.
	podsStopped bool
	// due is when the roller has asked to be called again.
	due time.Time

	// writes counts those that the server has taken. The others are its value at the last time that the
	// pods were listed, the set was synced, and the roller was called with nothing hidden from it.
	writes, listedAt, syncedAt, calledAt int
	pods                                 []*corev1.Pod
}

// A view is the controller's caches. Each lags by itself, but none goes back.
type view struct {
	set       client.Object
	pods      []*corev1.Pod
	revisions []appsv1.ControllerRevision
	// at has the count of writes that each of those shows.
	at [3]int
}

func (v *view) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	pod := named(v.pods, key.Name)
	if pod == nil {
		return apierrors.NewNotFound(corev1.Resource("pods"), key.Name)
	}
	pod.DeepCopyInto(object.(*corev1.Pod))
	return nil
}

func (v *view) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	if revisions, ok := list.(*appsv1.ControllerRevisionList); ok {
		revisions.Items = slices.Clone(v.revisions)
		return nil
	}
	pods, selector := list.(*corev1.PodList), new(client.ListOptions).ApplyOptions(options).LabelSelector
	for _, pod := range v.pods {
		if selector == nil || selector.Matches(labels.Set(pod.Labels)) {
			pods.Items = append(pods.Items, *pod)
		}
	}
	return nil
}

func named(pods []*corev1.Pod, name string) *corev1.Pod {
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name }); i >= 0 {
		return pods[i]
	}
	return nil
}

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, w.Clock.Now().Format("15:04:05 ")+fmt.Sprintf(format, args...))
}

func (w *world) showTrace() {
	if w.t.Failed() {
		w.t.Log("\n" + strings.Join(w.trace, "\n"))
	}
}

// version counts the writes so far, except those of the set's status, which each sync makes.
func (w *world) version() int {
	for _, request := range w.TakeRequests() {
		if request.IsWrite() && request.Code < 400 && (request.Subresource != "status" || !strings.HasSuffix(request.Resource, "sets")) {
			w.writes++
		}
	}
	return w.writes
}

// live returns the pods as the server has them.
func (w *world) live() []*corev1.Pod {
	if w.version() != w.listedAt {
		w.pods, w.listedAt = w.Pods(), w.writes
	}
	return w.pods
}

func (w *world) kubeletOf(pod *corev1.Pod) *fake.Kubelet {
	return w.kubelets[max(0, slices.IndexFunc(w.kubelets, func(k *fake.Kubelet) bool { return k.NodeName() == pod.Spec.NodeName }))]
}

func (w *world) showPods() {
	if w.podsStopped {
		return
	}
	old := w.view.pods
	w.view.pods, w.view.at[0] = w.live(), w.version()
	for _, pod := range slices.Concat(old, w.view.pods) {
		if a, b := named(old, pod.Name), named(w.view.pods, pod.Name); w.tellsChanges && (a == nil || b == nil || a.ResourceVersion != b.ResourceVersion) {
			w.roller.Changed(client.ObjectKeyFromObject(w.set), pod.Name)
		}
	}
}

func (w *world) showSet() {
	if w.view.set, w.view.at[1] = w.set.DeepCopyObject().(client.Object), w.version(); w.gone {
		w.view.set = nil
	}
}

func (w *world) showRevisions() {
	var list appsv1.ControllerRevisionList
	require.NoError(w.t, w.Client().List(w.Ctx, &list))
	w.view.revisions, w.view.at[2] = list.Items, w.version()
}

// isStale reports whether the roller has yet to be called for some change.
func (w *world) isStale() bool { return w.version() != w.calledAt }

func (w *world) syncSet() {
	before, observed := w.live(), w.set.GetResourceVersion()
	w.syncedAt = w.writes
	err := workloadtest.Sync(w.Ctx, w.Client(), w.set)
	// An orphan that is being deleted is not adopted, and has the name of its successor.
	if w.jammed = client.IgnoreAlreadyExists(err) != nil; w.jammed {
		require.ErrorContains(w.t, err, "lacks the claim")
	}
	if w.set.GetResourceVersion() != observed {
		w.calledAt = -1
	}
	for _, pod := range before {
		if now := named(w.live(), pod.Name); pod.DeletionTimestamp == nil && (now == nil || now.DeletionTimestamp != nil) {
			w.hurt[string(pod.UID)] = true
		}
	}
	w.logf("sync: %s", describe(w.live()))
	w.checkLabels()
}

// call is one reconcile of a controller, on what its caches show.
func (w *world) call(faulty bool) {
	if at := w.version(); w.view.at == [3]int{at, at, at} {
		w.calledAt = at
	}
	before := w.live()
	var err error
	w.withinGuard(func() {
		w.faulty = faulty
		if w.view.set == nil {
			w.result = workload.Result{}
			w.result.RequeueAfter, err = w.roller.Release(w.Ctx, w.set, w.options.Target)
		} else {
			w.result, err = w.roller.Reconcile(w.Ctx, w.view.set, w.options)
		}
		w.faulty = false
	})
	w.logf("call on %s\n\t\t%v, %v: %s", describe(w.view.pods), w.result, err, describe(w.live()))
	require.True(w.t, err == nil || faulty, "an error with no fault: %v", err)
	if w.due = (time.Time{}); err != nil {
		w.due = w.Clock.Now()
	} else if w.result.RequeueAfter > 0 {
		w.due = w.Clock.Now().Add(w.result.RequeueAfter)
	}
	w.checkBudget(before)
	w.checkDone()
	w.checkLabels()
}

// progress changes when a pod comes, goes, gets a revision or has its gate moved, and not when it crashes again.
func (w *world) progress() string {
	var state strings.Builder
	for _, pod := range w.live() {
		fmt.Fprint(&state, pod.UID, pod.Generation, pod.Labels[appsv1.ControllerRevisionHashLabelKey], serves(pod))
	}
	return state.String()
}

func describe(pods []*corev1.Pod) string {
	var words []string
	for _, pod := range pods {
		state := map[bool]string{true: "ready", false: "unready"}[isReady(pod)]
		if !gateIsOpen(pod) {
			state += ", closed"
		}
		if pod.DeletionTimestamp != nil {
			state += ", terminating"
		}
		words = append(words, fmt.Sprintf("%s@%s(%s, %s)", pod.Name, pod.ResourceVersion, pod.Spec.Containers[0].Image, state))
	}
	return strings.Join(words, " ")
}
