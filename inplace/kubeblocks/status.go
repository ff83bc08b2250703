package kubeblocks

import (
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// A Workload is an InstanceSet or an Instance.
type Workload struct {
	Object client.Object
	// ObservedGeneration is the generation that the revisions in its status are for.
	ObservedGeneration int64
	// Goal must give the same answer for the same version of a pod and the same observed generation.
	Goal func(*corev1.Pod) (Goal, error)
}

var errNoWorkload = errors.New("the workload needs an Object and a Goal")

// IsUpdated reports whether the pod has its goal, and the kubelet has carried that out. A crash afterwards
// does not take it back. It does no I/O, and fails only if Goal does: a goal that is invalid is not met.
//
// A yes is remembered until the pod or the workload's generation changes, which spares building the goal.
func (u *Updater) IsUpdated(w Workload, pod *corev1.Pod) (bool, error) {
	switch {
	case w.Object == nil || w.Goal == nil:
		return false, errNoWorkload
	case pod == nil:
		return false, target.ErrNilPod
	case u.updated.has(w, pod):
		return true, nil
	case hasBegun(pod):
		return false, nil
	}
	goal, err := w.Goal(pod)
	if err != nil || !u.meets(pod, goal) {
		return false, err
	}
	u.updated.add(w, pod)
	return true, nil
}

func (u *Updater) meets(pod *corev1.Pod, goal Goal) bool {
	if why := goal.whyNewPod(); why != "" || goal.Desired == nil {
		return why == ""
	}
	options := u.options()
	if has := podHas(pod, goal.Desired, &options); has || podLacks(pod, goal.Desired, &options) {
		return has
	}
	t, err := targetOf(goal.Desired, options)
	if err != nil {
		return false
	}
	stage, err := inplace.StageOf(pod, t, u.clock().Now())
	return err == nil && stage == inplace.Finished
}

// TakenDown reports whether an unfinished update has the pod out of service, although it may still
// show as Ready. Such a pod is neither ready nor available.
func TakenDown(pod *corev1.Pod) bool {
	return pod != nil && hasBegun(pod) && inplace.Unavailable(pod)
}

// hasBegun reports whether an update of the pod is unfinished. It may be stalled, or have been refused.
func hasBegun(pod *corev1.Pod) bool {
	return record.IsUnderWay(pod.Annotations) && !podview.HasEnded(pod)
}

// memoSize is how many pods each half of a memo holds, in some 200 bytes each.
const memoSize = 1 << 15

// A memo remembers which versions of pods are updated. It forgets those that nobody asks about.
type memo struct {
	mutex         sync.Mutex
	recent, older map[types.UID]versions
}

type versions struct {
	pod        string
	workload   types.UID
	generation int64
}

// versionsOf says no for objects that no server has stored, and while the revisions lag the spec.
func versionsOf(w Workload, pod *corev1.Pod) (versions, bool) {
	v := versions{pod.ResourceVersion, w.Object.GetUID(), w.Object.GetGeneration()}
	return v, pod.UID != "" && v.pod != "" && v.generation != 0 && v.generation == w.ObservedGeneration
}

func (m *memo) has(w Workload, pod *corev1.Pod) bool {
	v, ok := versionsOf(w, pod)
	if !ok {
		return false
	}
	m.mutex.Lock()
	recent := m.recent[pod.UID] == v
	older := !recent && m.older[pod.UID] == v
	m.mutex.Unlock()
	if older {
		m.add(w, pod)
	}
	return recent || older
}

func (m *memo) add(w Workload, pod *corev1.Pod) {
	v, ok := versionsOf(w, pod)
	if !ok {
		return
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.recent == nil || len(m.recent) >= memoSize {
		m.older, m.recent = m.recent, map[types.UID]versions{}
	}
	m.recent[pod.UID] = v
}
