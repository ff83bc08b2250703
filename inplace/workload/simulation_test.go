package workload_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
)

var (
	rollouts  = flag.Int("rollouts", 100, "how many rollouts TestSimulatedRollouts makes")
	firstSeed = flag.Int("seed", 0, "the seed of its first set")
)

// rolloutsPerSet is how many changes of the template one seed makes.
const rolloutsPerSet = 10

// TestSimulatedRollouts changes the templates of whole sets at random, under faults. simulation_checks_test.go
// has what must hold. To replay a failure, pass its seed and -rollouts=10.
func TestSimulatedRollouts(t *testing.T) {
	endings := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*rollouts/rolloutsPerSet; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			for i := range rolloutsPerSet {
				// A pod cache that stops is at its worst over a change and its undo.
				wasStopped := w.podsStopped
				w.podsStopped = wasStopped || w.chance(20)
				w.editTemplate(wasStopped)
				for range w.random.IntN(30) {
					w.stir()
				}
				ending := "overtaken"
				if i == rolloutsPerSet-1 || w.chance(50) && w.podsStopped == wasStopped {
					ending = w.calmDown()
				}
				w.podsStopped = w.podsStopped && !wasStopped
				endings[ending]++
			}
		})
	}
	t.Log("endings: ", endings)
}

func newWorld(t *testing.T, seed int) *world {
	w := &world{rig: emptyRig(t), random: rand.New(rand.NewPCG(uint64(seed), 0)), hurt: map[string]bool{}}
	t.Cleanup(w.showTrace)
	w.Intercept(w.fault)
	w.cache.snapshot, w.tellsChanges = &w.view, w.chance(50)
	w.options = workload.Options{Evict: w.chance(85), Target: inplace.TargetOptions{Deadline: 40 * time.Second}}
	w.allow(pick(w, "1", "1", "2", "50%"))
	if w.chance(25) {
		set := newDaemonSet()
		w.set, w.template = set, &set.Spec.Template
		w.addNodes(w.random.IntN(3))
	} else {
		set := newStatefulSet(1 + w.random.Int32N(4))
		set.Spec.PodManagementPolicy = pick(w, appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement)
		w.set, w.template = set, &set.Spec.Template
		if w.chance(50) {
			workloadtest.KeepPods(w.Cluster.Cluster)
			set.Spec.UpdateStrategy = rollingUpdate(pick(w, nil, ptr.To[int32](0), ptr.To[int32](0)))
			w.logf("%v", &set.Spec.UpdateStrategy)
		}
	}
	cpu("10m")(w.template)
	w.before = w.template.DeepCopy()
	require.NoError(t, w.Client().Create(w.Ctx, w.set))
	w.calmDown()
	if w.guarded = w.chance(50); w.guarded {
		w.guard(pick(w, atMost(1), atMost(1), atMost(2), atLeast(1), atLeast(1), atLeast(2), atMost(0)))
	}
	w.logf("%T, maxUnavailable %v, evict %t, guarded %t, Changed %t", w.set, w.options.MaxUnavailable, w.options.Evict, w.guarded, w.tellsChanges)
	return w
}

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) editTemplate(undo bool) {
	before, serial := w.template.DeepCopy(), strconv.Itoa(len(w.trace))
	for what := ""; what == "" || w.chance(25); w.logf("edit: %s", what) {
		if what = pick(w, "image", "image", "image", "bad image", "undo", "label", "cpu", "settings", "new pods"); undo {
			what = "undo"
		}
		switch what {
		case "image":
			image("db:v" + serial)(w.template)
		case "bad image":
			image(pick(w, "db:typo", "db:crash", "db:deaf"))(w.template)
		case "undo":
			*w.template = *w.before.DeepCopy()
		case "label":
			label(serial)(w.template)
		case "settings":
			w.template.Annotations = map[string]string{"checksum/config": serial}
		case "cpu":
			cpu(serial + "1m")(w.template)
		default:
			w.template.Spec.Containers[0].Args = []string{serial}
		}
	}
	if w.before = before; w.chance(15) {
		w.scale()
	}
	w.edit()
}

func (w *world) scale() {
	if set, ok := w.set.(*appsv1.StatefulSet); ok {
		set.Spec.Replicas = ptr.To(1 + w.random.Int32N(4))
		w.logf("replicas: %d", *set.Spec.Replicas)
	}
}

// stir does one thing, in whatever order they come.
func (w *world) stir() {
	switch n := w.random.IntN(100); {
	case n < 30:
		if w.chance(70) {
			w.showPods()
			w.showSet()
			w.showRevisions()
		}
		if w.call(w.chance(25)); w.guarded && w.chance(20) {
			// The kubelet has yet to see a gate that has just closed.
			w.evictOne()
		}
	case n < 47:
		w.syncSet()
	case n < 70:
		w.logf("a second passes")
		w.pass(time.Second)
	case n < 78:
		w.stepKubelet()
	case n < 88:
		pick(w, w.showPods, w.showSet, w.showRevisions)()
	case n < 92:
		w.logf("the controller restarts")
		w.restart()
	case n < 95:
		w.evictOne()
	case n < 96:
		w.scale()
		w.edit()
	case n < 97:
		w.crashOne()
	case n < 98:
		w.deleteSet()
	}
	w.checkStops()
}

// fault fails some of the roller's requests, before or after the server has acted on them.
func (w *world) fault(request fake.Request) error {
	if !w.faulty || !w.chance(30) {
		return nil
	}
	err := pick(w, fake.ErrLostReply, errors.New("down"), error(apierrors.NewTooManyRequests("busy", 0)), error(apierrors.NewTimeoutError("slow", 0)))
	w.logf("  %s %s/%s %s: %v", request.Verb, request.Resource, request.Subresource, request.Name, err)
	return err
}

// anyPod returns nil if there is none.
func (w *world) anyPod() *corev1.Pod {
	if pods := w.live(); len(pods) > 0 {
		return pick(w, pods...)
	}
	return nil
}

func (w *world) stepKubelet() {
	if pod := w.anyPod(); pod != nil {
		move := pick(w, fake.Observe, fake.Act, fake.Publish)
		w.logf("the kubelet of %s: %s", pod.Name, move)
		_, err := w.kubeletOf(pod).Step(w.Ctx, client.ObjectKeyFromObject(pod), move)
		require.NoError(w.t, err)
	}
}

func (w *world) crashOne() {
	if pod := w.anyPod(); pod != nil && w.kubeletOf(pod).Crash(client.ObjectKeyFromObject(pod), "db") == nil {
		w.logf("%s crashes", pod.Name)
		w.hurt[string(pod.UID)] = true
	}
}

// evictOne is a node drain's.
func (w *world) evictOne() {
	if pod := w.anyPod(); pod != nil {
		w.withinGuard(func() {
			err := w.evict(pod.DeepCopy())
			w.logf("someone evicts %s: %v", pod.Name, err)
			w.hurt[string(pod.UID)] = w.hurt[string(pod.UID)] || err == nil
		})
	}
}

// deleteSet orphans the pods of a StatefulSet, and makes it anew at once or after a while.
func (w *world) deleteSet() {
	old, ok := w.set.(*appsv1.StatefulSet)
	if !ok {
		return
	}
	w.logf("the set is deleted")
	if w.orphan(); w.chance(50) {
		w.gone = true
		w.calmDown()
		w.gone = false
	}
	w.pass(time.Second)
	set := newStatefulSet(0)
	set.Spec = *old.Spec.DeepCopy()
	if w.chance(40) {
		addClaim(&set.Spec)
	}
	if w.chance(30) {
		set.Spec.ServiceName += "s"
	}
	w.logf("it is made anew, with %d claim templates and the service %q", len(set.Spec.VolumeClaimTemplates), set.Spec.ServiceName)
	require.NoError(w.t, w.Client().Create(w.Ctx, set))
	w.set, w.template = set, &set.Spec.Template
}

// calmDown ends the faults and the lag, and runs until nothing more happens. The roller is called only
// after a change or when it has asked to be, so a wake-up that it forgets shows.
func (w *world) calmDown() (ending string) {
	w.logf("calm")
	w.podsStopped = false
	// Each deadline, booking and backoff of a kubelet is over by the end of this.
	const longest = 5*time.Minute + 10*time.Second
	for start, lastChange := w.Clock.Now(), w.Clock.Now(); ; {
		require.Less(w.t, w.Clock.Since(start), time.Hour, "the rollout never ends")
		if !w.gone && (w.isStale() || w.syncedAt != w.writes) {
			w.syncSet()
		}
		before := w.progress()
		if stale := w.isStale(); stale || !w.due.IsZero() && !w.Clock.Now().Before(w.due) {
			w.showPods()
			w.showSet()
			w.showRevisions()
			w.call(false)
		}
		w.pass(0)
		w.checkStops()
		if w.isStale() {
			if w.progress() != before {
				lastChange = w.Clock.Now()
			}
			continue
		}
		quiet := w.Clock.Since(lastChange)
		// A pod in a crash loop is Waiting for a moment at each start.
		waits := w.result.Phase == inplace.Waiting && quiet < 4*longest
		if w.due.IsZero() && w.result.Phase == inplace.Done && w.allServe() || quiet > longest && !waits {
			return w.checkEnding()
		}
		// Time goes by ever faster, but not past the end of a wait on the kubelet.
		step := max(time.Second, quiet)
		if w.result.Phase == inplace.Waiting && w.result.Reason != inplace.ReasonHeld && !w.due.IsZero() {
			step = min(step, w.due.Sub(w.Clock.Now()))
		}
		w.pass(step)
		if w.progress() != before {
			lastChange = w.Clock.Now()
		}
	}
}
