//go:build linux

package update

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/oracle"
)

// This file has the emergencies in which a limit rises on a container that is down.

// This one runs alone. No status that the controller sees shows the container down, and the probe hides the rest.
func TestAKillThatThePausedKubeletFindsWithARaiseOnARealNode(t *testing.T) {
	e := newEmergency(t)
	e.needsResize()
	// A resumed kubelet often handles the kill alone first. It then resizes the next container as usual,
	// which is not the case under test, and nothing outside it can set the order.
	for try := range 20 {
		p := e.Start(t, fmt.Sprint("pod-", try), oracle.Traits{Probed: true, RestartsFor: []corev1.ResourceName{corev1.ResourceMemory}}, e.spec("v1"))
		p.Run(2*time.Second, nil)
		resume := e.PauseKubelet(t)
		require.True(t, p.Crash(0))
		p.Aim(e.sized("v1", 300, 96))
		p.Run(time.Second, nil)
		resume()
		var status corev1.ContainerStatus
		e.Eventually("a ready container of the new size", func() bool {
			status = e.Read(p.Latest).Status.ContainerStatuses[0]
			return status.RestartCount > 0 && status.Ready && status.Resources.Limits.Memory().Value() == 96<<20
		})
		if status.RestartCount == 1 && e.KeepsRaises() {
			e.serves(p, "v1")
			return
		} else if status.RestartCount == 1 {
			e.ends(p, inplace.Stalled, inplace.ReasonLimitInDoubt)
			return
		}
		// The oracle judges that order too.
		if p.Finish() == "" {
			t.FailNow()
		}
	}
	t.Fatal("the kubelet never found the kill and the raise together")
}

func outOfMemory(e *emergency) {
	e.needsResize()
	p := e.Create(e.t, "pod", oracle.Traits{Gated: true, Needs: 64}, e.sized("v1", 300, 32))
	e.await(p, "the crash loop", func() bool { return p.BackOff > 0 })
	p.Aim(e.sized("v1", 300, 160))
	if e.KeepsRaises() {
		e.serves(p, "v1")
	} else {
		e.ends(p, inplace.NeedsRecreate, inplace.ReasonDownAtOldSize)
	}
}

func killedTwice(e *emergency) {
	e.needsResize()
	p := e.start(oracle.Traits{Gated: true})
	e.await(p, "the crash loop", func() bool {
		p.Crash(0)
		return p.BackOff > 0
	})
	p.Aim(e.sized("v1", 300, 128))
	e.serves(p, "v1")
}

// The fix is killed while it has yet to stay up for its higher limit, so status shows two failures in a row.
func killedAfterACrashingImage(e *emergency) {
	if e.needsResize(); e.KeepsRaises() {
		e.t.Skip("this kubelet needs no running container for a higher limit")
	}
	p := e.start(oracle.Traits{Gated: true})
	p.Aim(e.spec("crash"))
	e.await(p, "the crash loop", func() bool { return p.BackOff > 0 && p.Latest.Status.ContainerStatuses[0].RestartCount > 1 })
	p.Aim(e.sized("v2", 300, 128))
	e.await(p, "the fix to run", func() bool { _, content := p.Serving(0); return content == "v2" })
	require.True(e.t, p.Crash(0))
	e.serves(p, "v2")
}

func cpuMissed(e *emergency) {
	if e.needsResize(); e.KeepsRaises() {
		e.t.Skip("this kubelet misses no limit")
	}
	p := e.start(oracle.Traits{Gated: true})
	// After its second exit the container stays down for ten seconds.
	e.await(p, "the second exit", func() bool {
		p.Crash(0)
		status := p.Latest.Status.ContainerStatuses[0]
		return status.RestartCount > 0 && status.State.Running == nil
	})
	raise := `[{"op": "replace", "path": "/spec/containers/0/resources/limits/cpu", "value": "700m"}]`
	_, err := e.Pods.Patch(e.Ctx, p.Latest.Name, types.JSONPatchType, []byte(raise), metav1.PatchOptions{}, "resize")
	require.NoError(e.t, err)
	e.await(p, "the failed start", func() bool {
		exit := p.Latest.Status.ContainerStatuses[0].LastTerminationState.Terminated
		return exit != nil && exit.Reason == "StartError"
	})
	p.Aim(e.sized("v1", 200, 128))
	e.serves(p, "v1")
}

// The container is given too little, because the test's image cannot give memory back. It is then
// killed for that, and the question is whether its CPU limit has arrived.
func rightSized(e *emergency) {
	e.needsResize()
	p := e.Start(e.t, "pod", oracle.Traits{Gated: true, Needs: 64, RestartsFor: []corev1.ResourceName{corev1.ResourceMemory}}, e.sized("v1", 300, 128))
	// The kubelet gathers the usage only every so often.
	p.Run(20*time.Second, nil)
	p.Aim(e.sized("v1", 600, 32))
	var exit *corev1.ContainerStateTerminated
	e.await(p, "the new container's end", func() bool {
		status := p.Latest.Status.ContainerStatuses[0]
		exit = cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		return exit != nil && exit.ExitCode > 0 && exit.ExitCode != 143
	})
	require.NotEqual(e.t, "StartError", exit.Reason, exit.Message)
}

func mendedAndRaised(broken string, cpu, memory int64) func(*emergency) {
	return func(e *emergency) {
		e.needsResize()
		p := e.start(oracle.Traits{Gated: true, Probed: true})
		p.Aim(e.spec(broken))
		e.await(p, "the stall", func() bool { return p.Ended() && p.Status.Phase == inplace.Stalled })
		p.Aim(e.sized("v2", cpu, memory))
		e.serves(p, "v2")
	}
}

// The kubelet holds back a start at a size at which it has lately started the container. A failed startup probe
// would leave the same status, but for the time at which the container ceased to be ready.
func raisedIntoABackOff(e *emergency) {
	e.needsResize()
	p := e.start(oracle.Traits{Gated: true, ProbeSeconds: 1, RestartsFor: []corev1.ResourceName{corev1.ResourceCPU}})
	// Only the high limit repeats, and its back-off doubles each time.
	for low := int64(200); p.BackOff == 0; low += 10 {
		require.Less(e.t, low, int64(260), "the kubelet never held a start back")
		for _, cpu := range []int64{low, 400} {
			p.Aim(e.sized("v1", cpu, 64))
			e.serves(p, "v1")
		}
	}
}
