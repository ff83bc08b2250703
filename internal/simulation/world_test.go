package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/podadapter"
)

const podName = "pod"

// A world is one cluster with one workload pod, and all that the checks remember of it.
type world struct {
	setup
	ctx     context.Context
	cluster *fake.Cluster
	pods    corev1client.PodInterface
	clock   *clocktesting.FakeClock
	updater *inplace.Updater

	revisions []revision
	// versions has every version of the pod that anyone has read, for stale reads.
	versions []*corev1.Pod
	// pulling says that there may be pulling pods, and pullers names those seen last.
	pulling bool
	pullers []string
	// mayLeak says that a controller failed just as another overtook it. That is the one case in
	// which a pulling pod is known to stay, until its owner goes.
	mayLeak bool
	// beforeRequest runs ahead of each of a controller's requests.
	beforeRequest func(fake.Request) error

	// started has every container that has run, by ID.
	started map[string]fake.Container
	// named has the containers that a plan has said will restart, since the pod was last done.
	named map[string]bool
	// reconciling counts the controllers that are at work.
	reconciling int
	// touched says that other controllers have written to the present pod.
	touched bool

	trace []string
	err   error
}

func newWorld(s setup) (*world, error) {
	w := &world{
		setup: s, ctx: context.Background(), clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)),
		revisions: []revision{firstRevision()}, started: map[string]fake.Container{}, named: map[string]bool{},
	}
	var err error
	w.cluster, err = fake.Start(fake.Options{Version: s.version, ResizeGate: ptr.To(true), Clock: w.clock, Kubelet: fake.KubeletOptions{
		Images: images(), Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")},
	}})
	if err != nil {
		return nil, err
	}
	capabilities, err := inplace.ClusterOf(s.version)
	if capabilities.Resize = inplace.ResizeSubresource; s.version == "1.30" {
		capabilities.Resize = inplace.ResizeThroughPod
	}
	core := w.cluster.Clientset().CoreV1()
	w.pods = core.Pods(metav1.NamespaceDefault)
	w.updater = inplace.NewUpdater(podadapter.NewTyped(core), inplace.Options{
		Cluster: capabilities, Clock: w.clock, Puller: prepull.New(core, prepull.Options{}),
	})
	w.cluster.Admit(w.admit)
	w.cluster.Intercept(w.intercept)
	if s.crowded {
		w.crowd()
	}
	if w.createPod(); !s.fresh {
		w.settle()
		_, opened := w.reconcile(w.read(), w.revisions[0], false)
		w.must(opened)
		w.settle()
	}
	return w, errors.Join(err, w.err)
}

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
		w.logf("FAILED HERE")
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.failf("unexpected error: %w", err)
	}
}

func (w *world) admit(a fake.Admission) error {
	w.pulling = w.pulling || a.Old == nil && len(a.Pod.OwnerReferences) > 0
	if a.Old == nil && a.Pod.Name == podName && w.inject {
		a.Pod.Spec.Containers = append([]corev1.Container{{Name: "injected", Image: repository + "v3"}}, a.Pod.Spec.Containers...)
	}
	for _, list := range [][]corev1.Container{a.Pod.Spec.InitContainers, a.Pod.Spec.Containers} {
		for i := range list {
			list[i].Image = w.admitted(list[i].Image)
		}
	}
	return nil
}

func (w *world) admitted(image string) string {
	if w.rewrite && !strings.HasPrefix(image, mirror) {
		return mirror + image
	}
	return image
}

// intercept hands a controller's request to its faults. What those send themselves passes.
func (w *world) intercept(request fake.Request) error {
	hook := w.beforeRequest
	if hook == nil {
		return nil
	}
	w.beforeRequest = nil
	defer func() { w.beforeRequest = hook }()
	return hook(request)
}

func (w *world) crowd() {
	_, err := w.pods.Create(w.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "crowd"}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "crowd", Image: repository + "v3", Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")},
		}}},
	}}, metav1.CreateOptions{})
	w.must(err)
	w.must(w.cluster.Kubelet().Settle(w.ctx))
}

func (w *world) createPod() {
	template := w.revisions[0].template(w.setup)
	target, err := w.revisions[0].target(w.setup)
	w.must(err)
	template.Name = podName
	pod, err := target.Stamp(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
	if w.must(err); err != nil {
		return
	}
	if !w.gated {
		pod.Spec.ReadinessGates = nil
	}
	_, err = w.pods.Create(w.ctx, pod, metav1.CreateOptions{})
	w.must(err)
	w.touched = false
}

func (w *world) read() *corev1.Pod {
	pod, err := w.pods.Get(w.ctx, podName, metav1.GetOptions{})
	w.must(err)
	w.versions = append(w.versions, pod)
	return pod
}

func (w *world) last() revision { return w.revisions[len(w.revisions)-1] }

func (w *world) happen(what kind, r *rand.Rand) {
	switch what {
	case newTarget:
		w.revisions = append(w.revisions, w.last().edited(r, w.setup))
		w.logf("target %s", w.last().hash())
	case rollBack:
		w.revisions = append(w.revisions, w.revisions[max(0, len(w.revisions)-2-r.IntN(2))])
		w.logf("back to %s", w.last().hash())
	case reconcile:
		_, err := w.reconcile(w.read(), w.last(), false)
		w.must(err)
	case reconcileWithFaults:
		w.reconcileWithFaults(r)
	case kubeletSteps:
		w.stepKubelet(r)
	case timePasses:
		w.pass(pick(r, time.Second, 3*time.Second, 6*time.Second, 6*time.Second, 40*time.Second, 11*time.Minute))
	case containerCrashes:
		name := pick(r, "a", "b")
		w.logf("crash %s: %v", name, w.cluster.Kubelet().Crash(key(podName), name))
	case othersWrite:
		w.logf("others write")
		_, err := w.pods.Patch(w.ctx, podName, types.StrategicMergePatchType, []byte(`{"metadata":{"labels":{"theirs":"1"},
			"annotations":{"theirs":"1"}},"status":{"conditions":[{"type":"Theirs","status":"True"}]}}`), metav1.PatchOptions{}, "status")
		w.must(err)
		w.touched = true
	case podIsReplaced:
		w.logf("the pod is replaced")
		w.must(w.pods.Delete(w.ctx, podName, *metav1.NewDeleteOptions(0)))
		w.createPod()
		// Until it notices, the kubelet runs containers of a pod that is gone.
		w.move(fake.Observe)
	}
}

// reconcileWithFaults has a controller with an old view or an old target, which crashes, loses
// replies, and races with the kubelet and a second controller.
func (w *world) reconcileWithFaults(r *rand.Rand) {
	pod, target := w.read(), w.last()
	if oneIn(r, 2) {
		pod = w.versions[max(0, len(w.versions)-1-r.IntN(6))]
	}
	if oneIn(r, 6) {
		target = w.revisions[max(0, len(w.revisions)-2)]
	}
	crashed, raced := false, false
	w.beforeRequest = func(request fake.Request) error {
		if crashed {
			return errors.New("the controller has crashed")
		}
		switch r.IntN(10) {
		case 0, 1:
			w.logf("  crashes after the next request")
			crashed = true
			return fake.ErrLostReply
		case 2:
			if request.IsWrite() {
				w.logf("  loses the next reply")
				return fake.ErrLostReply
			}
		case 3, 4, 5:
			w.logf("  meanwhile:")
			what := pick(r, reconcile, reconcile, reconcile, kubeletSteps, kubeletSteps, kubeletSteps, containerCrashes, podIsReplaced)
			raced = raced || what == reconcile
			w.happen(what, r)
			w.logf("  resumes")
		}
		return nil
	}
	_, err := w.reconcile(pod, target, oneIn(r, 10))
	w.mayLeak = w.mayLeak || raced && err != nil
}

func (w *world) reconcile(pod *corev1.Pod, v revision, hold bool) (inplace.Result, error) {
	target, err := v.target(w.setup)
	w.must(err)
	// A caller learns of restarts from the plan, before anything is written.
	plan, err := w.updater.Plan(w.ctx, pod, target)
	w.must(err)
	for _, name := range plan.Restarts {
		w.named[name] = true
	}
	do := w.updater.Reconcile
	if hold {
		do = w.updater.Hold
	}
	w.reconciling++
	result, err := do(w.ctx, pod, target)
	w.reconciling--
	w.beforeRequest = nil
	for _, request := range w.cluster.TakeRequests() {
		if request.IsWrite() && !request.Kubelet {
			w.trace = append(w.trace, describe(request))
		}
	}
	w.logf("reconcile version %s to %s, hold %t: %s, error %v", pod.ResourceVersion, v.hash(), hold, result.Status, err)
	if result.Pod.UID != pod.UID {
		w.failf("check 4: a reconcile of one pod went on to its replacement")
	}
	if w.versions = append(w.versions, result.Pod); err == nil && result.Phase == inplace.Done {
		w.checkDone(result.Pod, v)
	}
	return result, err
}

// describe leaves out the stamp, which says nothing that the target does not.
func describe(request fake.Request) string {
	line := fmt.Sprintf("    %d %s %s/%s ", request.Code, request.Verb, request.Name, request.Subresource)
	if request.Verb != "patch" {
		return line
	}
	_, patch, _ := strings.Cut(strings.ReplaceAll(string(request.Body), `\"`, ""), `"resourceVersion":`)
	if before, rest, ok := strings.Cut(patch, `"podupdate.io/stamp":"`); ok {
		_, after, _ := strings.Cut(rest, `"`)
		patch = before + "STAMP" + after
	}
	return line + patch
}

func key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: name}
}
