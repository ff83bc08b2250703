package simulation

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	targets   map[revision]*inplace.Target
	// versions has every version of the pod that anyone has read, for stale reads.
	versions []*corev1.Pod
	// present is the server's version, or nil if that has to be read again.
	present *corev1.Pod
	// caughtUp says that nothing has happened since the kubelet last settled.
	caughtUp bool
	node     node
	// v1Contents has all that the tag v1 has stood for.
	v1Contents []string
	// leader is the controllers' clock.
	leader *skewedClock
	// requests counts all but the kubelet's.
	requests int
	// restarts counts the stops that updates caused.
	restarts int

	// calls has the controllers that are at work. Each but the last waits for the one after it.
	calls   []*call
	refusal refusal
	pulls   pulls
	rollout rollout

	// started has every container that has run, by ID.
	started map[string]fake.Container
	// stopped has the cause for each that has exited or has been told to, by ID.
	stopped map[string]fake.Cause
	// named has the containers that a plan has said will restart, since the pod was last done.
	named   map[string]bool
	history history

	// finishing says that the faults have stopped.
	finishing bool

	trace trace
	err   error
	// check tells the failed check from others, whatever its values.
	check string
}

// history is what has happened to the present pod. Its replacement begins with none.
type history struct {
	// touched says that other controllers have written to it.
	touched bool
	// outgrewNode says that it became too big for the node before any of its containers ran.
	outgrewNode bool
	// refusedInPlace has the targets of which the server said that only a new pod can have them.
	refusedInPlace []*inplace.Target
	// outdated has the IDs of the containers that had started when the settings last changed.
	outdated []string
	env      envHistory
	raise    raiseHistory
	pause    pauseHistory
}

func newWorld(s setup) (*world, error) {
	w := &world{
		setup: s, ctx: context.Background(), clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)),
		revisions: []revision{firstRevision()}, targets: map[revision]*inplace.Target{},
		started: map[string]fake.Container{}, stopped: map[string]fake.Cause{}, named: map[string]bool{},
		node: node{planned: map[string]bool{}},
	}
	if w.leader = (&skewedClock{PassiveClock: w.clock}); s.fastClock {
		w.leader.ahead = skew
	}
	capabilities, err := inplace.ClusterOf(s.version)
	if err != nil {
		return nil, err
	}
	if capabilities.Resize = inplace.ResizeSubresource; s.version == "1.30" {
		capabilities.Resize = inplace.ResizeThroughPod
	}
	w.cluster, err = fake.Start(fake.Options{Version: s.version, ResizeGate: ptr.To(true), Clock: w.clock, Kubelet: fake.KubeletOptions{
		Images: s.images(), Runtime: s.runtime, Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")},
	}})
	if err != nil {
		return nil, err
	}
	core := w.cluster.Clientset().CoreV1()
	w.pods = core.Pods(metav1.NamespaceDefault)
	w.updater = inplace.NewUpdater(podadapter.NewTyped(core), inplace.Options{
		Cluster: capabilities, Clock: w.leader, Puller: faultyPuller{prepull.New(core, prepull.Options{}), w},
	})
	w.cluster.Admit(w.admit)
	w.cluster.Intercept(w.intercept)
	return w, nil
}

// populate makes the pods that a sequence begins with.
func (w *world) populate() {
	if w.crowded {
		w.crowd()
	}
	if w.budgeted {
		w.createPeer()
	}
	if w.createPod(); !w.fresh {
		w.settle()
		w.reconcile(workload)
		w.settle()
	}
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

// createPod makes the pod from the first revision.
func (w *world) createPod() {
	first := w.revisions[0]
	template := first.template(w.setup, workload)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Labels = podName, labels.Merge(pod.Labels, labels.Set{workload.revisionLabel(): first.partOf(workload).String()})
	if w.shared {
		pod.Spec.Containers = append(pod.Spec.Containers, first.container(w.setup, "proxy"))
	}
	for _, o := range w.owners() {
		if o == workload && w.baseline != stamped {
			continue
		}
		var err error
		if pod, err = w.target(first, o).Stamp(pod); err != nil {
			w.must(err)
			return
		}
	}
	if pod.Spec.ReadinessGates = nil; w.gated {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}
	}
	w.must(w.create(pod))
	w.history = history{}
}

// target returns the same pointer for the same wishes.
func (w *world) target(v revision, o owner) *inplace.Target {
	v = v.partOf(o)
	if target := w.targets[v]; target != nil {
		return target
	}
	target, err := v.target(w.setup, o)
	w.must(err)
	w.targets[v] = target
	switch {
	case o == workload && w.baseline == fromOld:
		w.targets[v] = target.From(w.target(w.revisions[0], o))
	case o == workload && w.baseline == vouched:
		w.targets[v] = target.Vouched()
	}
	return w.targets[v]
}

// read returns the pod as the server has it.
func (w *world) read() *corev1.Pod {
	if w.collect(); w.present == nil {
		pod, err := w.pods.Get(w.ctx, podName, metav1.GetOptions{})
		w.must(err)
		w.remember(pod)
		w.present = pod
	}
	return w.present
}

func (w *world) remember(pod *corev1.Pod) {
	if n := len(w.versions); n == 0 || w.versions[n-1].ResourceVersion != pod.ResourceVersion {
		w.versions = append(w.versions, pod)
	}
}

func (w *world) last() revision { return w.revisions[len(w.revisions)-1] }

func key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: name}
}

func specOf(pod *corev1.Pod, name string) *corev1.Container {
	for _, list := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		if i := slices.IndexFunc(list, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &list[i]
		}
	}
	return &corev1.Container{}
}

func statusOf(pod *corev1.Pod, name string) *corev1.ContainerStatus {
	for _, list := range [][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		if i := slices.IndexFunc(list, func(c corev1.ContainerStatus) bool { return c.Name == name }); i >= 0 {
			return &list[i]
		}
	}
	return &corev1.ContainerStatus{}
}

// toleratedFor returns the seconds of the workload's toleration, or zero if the pod lacks it.
func toleratedFor(pod *corev1.Pod) int64 {
	for _, toleration := range pod.Spec.Tolerations {
		if toleration.Key == taint {
			return ptr.Deref(toleration.TolerationSeconds, -1)
		}
	}
	return 0
}
