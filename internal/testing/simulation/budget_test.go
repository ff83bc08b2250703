package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
)

// A rollout has two replicas, of which one may be unavailable: the pod, and a peer on another
// node that goes down only through the budget.
type rollout struct {
	budget *inplace.Budget
	peer   *corev1.Pod
	// The controller's cache lags at will, but never goes back.
	cachedPod, cachedPeer *corev1.Pod
}

func (w *world) createPeer() {
	_, err := w.pods.Create(w.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "peer"}, Spec: corev1.PodSpec{
		NodeName: "elsewhere", Containers: []corev1.Container{{Name: "peer", Image: repository + "v1"}},
	}}, metav1.CreateOptions{})
	w.must(err)
	w.must(w.setPeerReady(corev1.ConditionTrue))
	w.rollout.budget, w.rollout.cachedPeer = inplace.NewBudget(w.cluster.Client(), inplace.BudgetOptions{Clock: w.clock}), w.rollout.peer
}

func (w *world) setPeerReady(status corev1.ConditionStatus) (err error) {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status)
	w.rollout.peer, err = w.pods.Patch(w.ctx, "peer", types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func (w *world) peerIsDown() bool {
	return w.budgeted && !condition.IsTrue(w.rollout.peer, corev1.PodReady)
}

// refresh brings the cache up to pod, and to the latest peer if asked. It returns the cached pod.
func (w *world) refresh(pod *corev1.Pod, latestPeer bool) *corev1.Pod {
	r := &w.rollout
	if r.cachedPod == nil || w.serial(pod) > w.serial(r.cachedPod) {
		r.cachedPod = pod
	}
	if latestPeer {
		r.cachedPeer = r.peer
	}
	w.must(r.budget.Refresh(w.ctx, []*corev1.Pod{r.cachedPod, r.cachedPeer}, 2, 1))
	return r.cachedPod
}

// serial orders versions, which the fake's allow.
func (w *world) serial(pod *corev1.Pod) int {
	n, err := strconv.Atoi(pod.ResourceVersion)
	w.must(err)
	return n
}

// changePeer lets the peer recover, or asks the budget for room to take it down.
func (w *world) changePeer(r *rand.Rand) {
	if w.peerIsDown() {
		w.logf("the peer recovers")
		w.must(w.setPeerReady(corev1.ConditionTrue))
		return
	}
	pod := w.read()
	cached := w.refresh(w.olderVersion(r), true)
	spent, err := w.rollout.budget.Spend(w.rollout.peer, func() error { return w.setPeerReady(corev1.ConditionFalse) })
	w.must(err)
	w.logf("with version %s in the cache, the peer goes down: %t", cached.ResourceVersion, spent)
	if spent && cached.UID == pod.UID && gateIsClosed(pod) {
		w.failf("check 6: the peer was taken down while the pod's gate was closed")
	}
	restarts := func(name string) bool { return w.truth(name).PodUID == pod.UID && w.stoppedByPlan(w.truth(name)) }
	if spent && cached.UID == pod.UID && slices.ContainsFunc(w.containers(), restarts) {
		w.failf("check 6: the peer was taken down while an update had stopped a container of the pod")
	}
}

// checkBudgetHeld is for a call during which nothing else has changed the pod.
func (w *world) checkBudgetHeld(before *corev1.Pod) {
	if !w.peerIsDown() || inplace.Unavailable(before) {
		return
	}
	after := w.read()
	newImage := func(name string) bool { return specOf(after, name).Image != specOf(before, name).Image }
	if gateIsClosed(after) || slices.ContainsFunc(w.containers(), newImage) {
		w.failf("check 6: the pod was taken down while its peer was")
	}
}

func gateIsClosed(pod *corev1.Pod) bool {
	gate := condition.Get(pod, inplace.DefaultGate)
	return gate != nil && gate.Status != corev1.ConditionTrue
}
