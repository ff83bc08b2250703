//go:build linux

package update

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/oracle"
)

// The oracle judges every Done and every stop as the cases run, so each asserts only its ending.
func TestEmergenciesOnARealNode(t *testing.T) {
	cluster.Connect(t)
	cases := map[string]func(*emergency){
		"more memory for a container that runs out of it":    outOfMemory,
		"more memory for a container that was killed twice":  killedTwice,
		"more memory, and a kill after a crashing image":     killedAfterACrashingImage,
		"more memory, and a CPU limit that missed goes back": cpuMissed,
		"more CPU beside a restart for less memory":          rightSized,
		"a bad tag mended with more CPU":                     mendedAndRaised("missing", 600, 64),
		"a bad tag mended with more memory":                  mendedAndRaised("missing", 300, 128),
		"a crashing image mended with more of both":          mendedAndRaised("crash", 600, 128),
		"a third image during a slow stop":                   supersededWhileStopping(true),
		"a third image during a slow stop with no gate":      supersededWhileStopping(false),
		"a bad tag during a slow stop keeps the budget":      budgetWhileStopping,
		"a restarting resize and back during a slow stop":    resizedAndBack,
		"a restarting raise of a container that is killed":   raisedPastTheGracePeriod,
		"a restarting raise into a back-off":                 raisedIntoABackOff,
		"an image goes back during a slow stop, a label not": imageBackAndLabelOn,
		"a third template goes back to the second":           backToTheSecond("0", 1),
		"and so does one with another label":                 backToTheSecond("1", 3),
		"a container killed just before the write":           killedBeforeTheWrite(func(p *oracle.Pod) bool { return p.Crash(0) }),
		"a sandbox killed just before the write":             killedBeforeTheWrite((*oracle.Pod).KillSandbox),
		"a rollback during a slow pull":                      rollbackWhilePulling,
		"a rollback to a tag that has moved":                 rollbackToAMovedTag,
		"a rollback to one of two digests of an image":       rollbackToOneOfTwoDigests,
		"a program that is slow to start":                    slowToStart,
		"no room left for annotations":                       fullAnnotations,
		"a mistyped tag keeps its reason":                    mistypedTag,
		"a request above the limit of a LimitRange":          aboveTheDefaultLimit,

		"a plain change asks no question":                    asksNothing(true),
		"nor does one with no gate":                          asksNothing(false),
		"a new image for a pod that was just created":        justCreated,
		"a new image for a Pending pod whose process runs":   pendingInAHook,
		"a rollback with no gate and a long grace period":    supersededUnderALongGrace("v1"),
		"a third image with no gate and a long grace period": supersededUnderALongGrace("v3"),
		"a new name beside a container that is never ready":  renamedBesideAnUnreadyOne,
		"a restarting resize is deferred, and then has room": deferredAndThenRoom,
		"an admission policy refuses the toleration":         tolerationRefused,
	}
	allAtOnce(t, cases, func(t *testing.T, run func(*emergency)) { run(newEmergency(t)) })
}

// This one runs alone, because every pod of the node feels the pause.
func TestARollbackWhileTheKubeletIsPausedOnARealNode(t *testing.T) {
	e := newEmergency(t)
	p := e.start(oracle.Traits{Gated: true})
	p.Aim(e.spec("v2"))
	// The kubelet gets as far as stopping v1, and status still shows it running.
	e.awaitStop(p)
	resume := e.PauseKubelet(t)
	p.Aim(e.spec("v1"))
	p.Run(20*time.Second, nil)
	resume()
	e.serves(p, "v1")
}

// This one runs alone too. The kubelet has seen neither the closed gate nor the container turn ready.
func TestADrainWhileTheKubeletIsPausedOnARealNode(t *testing.T) {
	e := newEmergency(t)
	p := e.start(oracle.Traits{Gated: true, Probed: true, WarmupSeconds: 4})
	require.True(t, p.Crash(0))
	e.await(p, "the next container", func() bool {
		status := p.Latest.Status.ContainerStatuses[0]
		return status.RestartCount > 0 && status.State.Running != nil
	})
	resume := e.PauseKubelet(t)
	p.Aim(e.spec("v2"))
	p.Run(8*time.Second, nil)
	image := p.Latest.Spec.Containers[0].Image
	resume()
	require.Equal(t, e.Registry.Name("v1"), image)
	e.serves(p, "v2")
}

// slow is how many seconds a slow container takes to stop.
const slow = 12

func slowToStart(e *emergency) {
	p := e.start(oracle.Traits{Gated: true, ProbeSeconds: 10, StartSeconds: 12})
	p.Aim(e.spec("v2"))
	e.serves(p, "v2")
}

func supersededWhileStopping(gated bool) func(*emergency) {
	return func(e *emergency) {
		p := e.start(oracle.Traits{Gated: gated, StopSeconds: slow})
		p.Aim(e.spec("v2"))
		e.awaitStop(p)
		p.Aim(e.spec("v3"))
		e.serves(p, "v3")
	}
}

func budgetWhileStopping(e *emergency) {
	const replicas = 3
	budget := inplace.NewBudget(e.Client, inplace.BudgetOptions{Selection: []client.ListOption{client.InNamespace(e.Namespace)}})
	var pods []*oracle.Pod
	for i := range replicas {
		pods = append(pods, e.Start(e.t, fmt.Sprint("pod-", i), oracle.Traits{StopSeconds: slow}, e.spec("v1")))
	}
	for _, p := range pods {
		p.Reconcile = func(ctx context.Context, updater *inplace.Updater, pod *corev1.Pod, target *inplace.Target) (inplace.Result, error) {
			require.NoError(e.t, budget.Refresh(ctx, []*corev1.Pod{pods[0].Latest, pods[1].Latest, pods[2].Latest}, replicas, 1))
			result, err := budget.Reconcile(ctx, updater, pod, target)
			// A controller would look at every pod when any of them changes.
			result.RequeueAfter = time.Second
			return result, err
		}
	}
	rollOut := func(tag string, done func() bool) {
		for _, p := range pods {
			p.Aim(e.spec(tag))
		}
		e.Eventually("the rollout of "+tag, func() bool {
			down := 0
			for _, p := range pods {
				if p.Run(20*time.Millisecond, nil); p.Faulted() {
					e.t.FailNow()
				}
				if id, _ := p.Serving(0); id == "" {
					down++
				}
			}
			require.LessOrEqual(e.t, down, 1, "pods down")
			return down == 1 && done()
		})
	}
	rollOut("v2", func() bool { return true })
	rollOut("missing", pods[0].Ended)
	e.ends(pods[0], inplace.Stalled, inplace.ReasonImagePullFailed)
	for _, p := range pods[1:] {
		require.Equal(e.t, inplace.ReasonHeld, p.Status.Reason)
	}
}

func resizedAndBack(e *emergency) {
	e.needsResize()
	p := e.start(oracle.Traits{Gated: true, StopSeconds: slow, RestartsFor: []corev1.ResourceName{corev1.ResourceMemory}})
	p.Aim(e.sized("v1", 300, 96))
	e.awaitStop(p)
	p.Aim(e.sized("v1", 300, 64))
	e.serves(p, "v1")
}

// The container outlasts its grace period, so it exits as one does that someone else has killed.
func raisedPastTheGracePeriod(e *emergency) {
	e.needsResize()
	p := e.start(oracle.Traits{Gated: true, StopSeconds: 60, RestartsFor: []corev1.ResourceName{corev1.ResourceMemory}})
	p.Aim(e.sized("v1", 300, 96))
	e.serves(p, "v1")
	require.EqualValues(e.t, 137, p.Latest.Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode)
}

func imageBackAndLabelOn(e *emergency) {
	p := e.start(oracle.Traits{Gated: true, StopSeconds: 3})
	away, back := e.spec("v2"), e.spec("v1")
	away.Label, back.Label = "1", "2"
	p.Aim(away)
	e.awaitStop(p)
	p.Aim(back)
	e.serves(p, "v1")
}

// All three templates come during one slow stop, after which the kubelet starts the second. The last write goes
// out after the settle period, in time to leave it at that. If it changes a label that the container reads, it
// waits for the kubelet to see the third template, which is then started too.
func backToTheSecond(thirdLabel string, restarts int32) func(*emergency) {
	return func(e *emergency) {
		p := e.start(oracle.Traits{Gated: true, StopSeconds: slow})
		third := e.spec("v3")
		third.Label = thirdLabel
		p.Aim(e.spec("v2"))
		e.awaitStop(p)
		p.Aim(third)
		if p.Run(2*time.Second, nil); restarts > 1 {
			// A busy node takes longer to acknowledge the second, which this write waits for.
			e.await(p, "the third image to be written", func() bool { return p.Latest.Spec.Containers[0].Image == third.Containers[0].Image })
		}
		p.Aim(e.spec("v2"))
		e.serves(p, "v2")
		require.Equal(e.t, restarts, p.Latest.Status.ContainerStatuses[0].RestartCount)
	}
}

// With no gate the first pass writes the image, so the kill comes right before it.
func killedBeforeTheWrite(kill func(*oracle.Pod) bool) func(*emergency) {
	return func(e *emergency) {
		p := e.start(oracle.Traits{StopSeconds: slow})
		old, _ := p.Serving(0)
		require.True(e.t, kill(p))
		// The kubelet has begun to start v1 again, and status has yet to show it.
		e.Eventually("the kubelet to act", func() bool { id, _ := p.Serving(0); return id != old && id != "" || p.Stopping(0) })
		p.Aim(e.spec("v2"))
		e.serves(p, "v2")
	}
}

func rollbackWhilePulling(e *emergency) {
	p := e.start(oracle.Traits{Gated: true})
	pulling, rolledBack := make(chan struct{}, 16), make(chan struct{})
	finishPull := sync.OnceFunc(func() { close(rolledBack) })
	defer finishPull()
	p.Aim(e.named(e.Registry.Slow("slow", "v2", func() {
		pulling <- struct{}{}
		<-rolledBack
	})))
	e.await(p, "the pull", func() bool { return len(pulling) > 0 })
	p.Aim(e.spec("v1"))
	// The pull outlasts the pod's termination grace period, and any wait as long as that.
	p.Run(25*time.Second, nil)
	finishPull()
	e.serves(p, "v1")
}

func (e *emergency) badTagAndBack(p *oracle.Pod, content string) {
	good := p.Spec
	p.Aim(e.spec("missing"))
	e.ends(p, inplace.Stalled, inplace.ReasonImagePullFailed)
	p.Aim(good)
	e.serves(p, content)
}

func rollbackToAMovedTag(e *emergency) {
	p := e.Start(e.t, "pod", oracle.Traits{Gated: true, AlwaysPull: true}, e.named(e.Registry.Tag("latest", "v1")))
	e.Registry.Tag("latest", "v2")
	// Status names an image by the first of the tags that the node has for it.
	e.Start(e.t, "neighbour", oracle.Traits{}, e.named(e.Registry.Tag("2.0", "v2")))
	e.badTagAndBack(p, "v2")
}

// Status names an image by the first of the digests that the node has for it.
func rollbackToOneOfTwoDigests(e *emergency) {
	names := e.Registry.TwoDigests("v1")
	p := e.Start(e.t, "pod", oracle.Traits{Gated: true}, e.named(names[1]))
	e.Start(e.t, "neighbour", oracle.Traits{}, e.named(names[0]))
	e.badTagAndBack(p, "v1")
}

func fullAnnotations(e *emergency) {
	p := e.start(oracle.Traits{Gated: true})
	old, _ := p.Serving(0)
	full, room := p.Latest.DeepCopy(), validation.TotalAnnotationSizeLimitB-300-len("filler")
	for key, value := range full.Annotations {
		room -= len(key) + len(value)
	}
	full.Annotations["filler"] = strings.Repeat("x", room)
	require.NoError(e.t, e.Client.Patch(e.Ctx, full, client.MergeFrom(p.Latest)))
	e.await(p, "the annotation", func() bool { return p.Latest.Annotations["filler"] != "" })

	p.Aim(e.spec("v2"))
	p.Run(8*time.Second, func() bool {
		require.True(e.t, condition.IsTrue(p.Latest, inplace.DefaultGate), "the pod was drained")
		return false
	})
	require.True(e.t, p.Err != nil || p.Status.Phase == inplace.Stalled, "not refused: %s", p.Status)
	require.Contains(e.t, fmt.Sprint(p.Status, p.Err), "annotation")
	id, _ := p.Serving(0)
	require.Equal(e.t, old, id)
}

// The kubelet's own reason alternates between the pull's errors and CrashLoopBackOff.
func mistypedTag(e *emergency) {
	p := e.start(oracle.Traits{Gated: true})
	p.Aim(e.spec("missing"))
	e.ends(p, inplace.Stalled, inplace.ReasonImagePullFailed)
	// Each write makes the kubelet try again, which brings minutes of its reasons into 45 seconds.
	for i := range 15 {
		touched := p.Latest.DeepCopy()
		touched.Annotations["touched"] = fmt.Sprint(i)
		require.NoError(e.t, e.Client.Patch(e.Ctx, touched, client.MergeFrom(p.Latest)))
		p.Run(3*time.Second, func() bool {
			// The write can overtake one of the controller's, which then asks to be called again.
			same := p.Status.Phase == inplace.Stalled && p.Status.Reason == inplace.ReasonImagePullFailed
			require.True(e.t, same || p.Status.Reason == inplace.ReasonPending, p.Status.String())
			return false
		})
	}
	e.ends(p, inplace.Stalled, inplace.ReasonImagePullFailed)
}

func aboveTheDefaultLimit(e *emergency) {
	e.needsResize()
	cpu := func(amount string) corev1.ResourceList { return corev1.ResourceList{"cpu": resource.MustParse(amount)} }
	require.NoError(e.t, e.Client.Create(e.Ctx, &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: "defaults"},
		Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: cpu("200m")}}},
	}))
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "app", Image: e.Registry.Name("v1"), Resources: corev1.ResourceRequirements{Requests: cpu("100m")},
	}}}}
	pod := e.Rig.Start("pod", template, true)
	require.Equal(e.t, "200m", pod.Spec.Containers[0].Resources.Limits.Cpu().String())

	template.Spec.Containers[0].Resources.Requests = cpu("300m")
	result := e.Update(pod, e.Target(template, inplace.TargetOptions{}))
	require.True(e.t, result.Phase == inplace.Stalled && result.Reason == inplace.ReasonInvalid, result.String())
	require.False(e.t, inplace.Unavailable(e.Read(pod)))
}
