package simulation

import (
	"maps"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func (w *world) containers() []string {
	names := []string{"a", "b"}
	if w.sidecar {
		names = append(names, "sidecar")
	}
	return names
}

// move makes one move of the kubelet, and checks the restarts that it begins.
func (w *world) move(move fake.Move) bool {
	kubelet := w.cluster.Kubelet()
	moved, err := kubelet.Step(w.ctx, key(podName), move)
	if w.must(err); !moved {
		return false
	}
	if move == fake.Observe {
		// A kubelet works out the status of a new version before it acts on it.
		w.move(fake.Publish)
	}
	for _, e := range kubelet.TakeEvents() {
		if e.Pod.Name != podName {
			continue
		}
		w.logf("  kubelet: %s started=%t %s %s", e.Container, e.Started, e.Image, e.Cause)
		if c, ok := kubelet.Container(key(podName), e.Container); ok && e.Started {
			w.started[c.ID] = c
		}
		w.checkEvent(e)
	}
	return true
}

// stepKubelet lets the kubelet fall behind in any of its three parts.
func (w *world) stepKubelet(r *rand.Rand) {
	if oneIn(r, 4) {
		w.settle()
		return
	}
	if oneIn(r, 2) {
		w.settleOthers()
	}
	for range 1 + r.IntN(6) {
		if move := pick(r, fake.Observe, fake.Act, fake.Act, fake.Publish); w.move(move) {
			w.logf("kubelet: %s", move)
		}
	}
}

func (w *world) settle() {
	w.logf("kubelet: settles")
	w.settleOthers()
	for again := true; again && w.err == nil; {
		again = w.move(fake.Act) || w.move(fake.Publish) || w.move(fake.Observe) || w.agentRestarts()
	}
}

func (w *world) settleOthers() {
	if !w.pulling {
		return
	}
	all, err := w.pods.List(w.ctx, metav1.ListOptions{LabelSelector: "podupdate.io/pull"})
	w.must(err)
	// Those seen last may be gone, which the kubelet has to notice too.
	names := w.pullers
	w.pulling, w.pullers = len(all.Items) > 0, nil
	for _, pod := range all.Items {
		w.pullers = append(w.pullers, pod.Name)
	}
	for _, name := range append(names, w.pullers...) {
		for again := true; again; {
			again, err = w.cluster.Kubelet().Step(w.ctx, key(name), fake.Act, fake.Publish, fake.Observe)
			w.must(err)
		}
	}
}

// agentRestarts plays a node agent, which restarts a container whose env is stale once the pod
// is drained. It goes by what the kubelet has allocated, and so by what a restart would bring.
func (w *world) agentRestarts() bool {
	if w.staleEnv != inplace.StaleEnvAgent || !w.readsLabel && !w.readsCPU {
		return false
	}
	pod := w.read()
	a, _ := w.cluster.Kubelet().Container(key(podName), "a")
	reader, _ := w.cluster.Kubelet().Container(key(podName), w.reader)
	now := revision{label: pod.Labels["label"], cpu: [2]string{a.Resources.Requests.Cpu().String()}}
	if !a.Running || !reader.Running || reader.Stopping || maps.Equal(reader.Env, now.env(w.setup)) || condition.IsTrue(pod, inplace.DefaultGate) {
		return false
	}
	w.logf("the agent restarts %s", w.reader)
	return w.cluster.Kubelet().Crash(key(podName), w.reader) == nil
}

// pass moves the clock. The kubelet has caught up before anyone can look at the new time.
func (w *world) pass(d time.Duration) {
	w.logf("%s pass", d)
	w.settle()
	w.clock.Step(d)
	for w.settle(); w.stopping() && w.err == nil; w.settle() {
		w.clock.Step(time.Second)
	}
}

func (w *world) stopping() bool {
	for _, name := range w.containers() {
		if c, _ := w.cluster.Kubelet().Container(key(podName), name); c.Running && c.Stopping {
			return true
		}
	}
	return false
}
