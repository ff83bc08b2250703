package inplace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// The tests named TestRace… play races that random sequences meet once in thousands. Each requires that
// its race has happened, and then judges by what truly runs and by what a caller sees.

// until reconciles after every move of the kubelet, and stops as soon as reached holds.
func (r *rig) until(what string, reached func() bool) {
	r.t.Helper()
	r.alternate(what, r.inch, reached)
}

// untilUnseen is until with a kubelet that does nothing meanwhile.
func (r *rig) untilUnseen(what string, reached func() bool) {
	r.t.Helper()
	r.alternate(what, func() { r.clock.Step(tick) }, reached)
}

func (r *rig) alternate(what string, between func(), reached func() bool) {
	r.t.Helper()
	for range 500 {
		if reached() {
			return
		}
		result := r.reconcile()
		if reached() {
			return
		}
		require.Contains(r.t, []inplace.Phase{inplace.Waiting, inplace.Stalled}, result.Phase, "before %s: %s", what, result)
		between()
	}
	require.FailNow(r.t, "it never happens that "+what, r.reconcile().String())
}

// sendContainers goes on until an image or a size has been written, which the kubelet has yet to see.
func (r *rig) sendContainers() {
	r.t.Helper()
	r.until("a container is written", r.containersChange())
}

// overtake writes an image or a size before the kubelet does anything more about the last write.
func (r *rig) overtake() {
	r.t.Helper()
	r.untilUnseen("a container is written", r.containersChange())
}

func (r *rig) containersChange() func() bool {
	before := r.pod().Spec.Containers
	return func() bool { return !equality.Semantic.DeepEqual(before, r.pod().Spec.Containers) }
}

// failToResize goes on until a resize is sent, and has the server fail that one request.
func (r *rig) failToResize() {
	r.t.Helper()
	before := r.pod().Spec.Containers
	defer r.Intercept(func(request fake.Request) error {
		if request.IsWrite() && request.Subresource == "resize" {
			return leaderChanged()
		}
		return nil
	})()
	for range 100 {
		if _, err := r.try(); err != nil {
			require.ErrorContains(r.t, err, "leader changed")
			require.Equal(r.t, before, r.pod().Spec.Containers)
			return
		}
		r.inch()
	}
	require.FailNow(r.t, "no resize is sent", r.reconcile().String())
}

func (r *rig) expectWaiting() {
	r.t.Helper()
	result := r.reconcile()
	require.Equal(r.t, inplace.Waiting, result.Phase, result.String())
}

// shown returns what the pod's status says of a container.
func (r *rig) shown(name string) corev1.ContainerStatus {
	r.t.Helper()
	for _, status := range r.pod().Status.ContainerStatuses {
		if status.Name == name {
			return status
		}
	}
	require.FailNow(r.t, "the status has no container "+name)
	return corev1.ContainerStatus{}
}

func (r *rig) showsBackOff(name string) bool {
	waiting := r.shown(name).State.Waiting
	return waiting != nil && waiting.Reason == "CrashLoopBackOff"
}

func TestRaceTheOtherOwnersPrePullKeepsFailingBehindTheClosedGate(t *testing.T) {
	r := running(t)
	puller := &scriptedPuller{answer: inplace.Status{Phase: inplace.Stalled, Reason: inplace.ReasonImagePullFailed}}
	r.use(inplace.Options{Cluster: r.Capabilities(), Puller: puller})
	mesh := *r
	mesh.aimAsMesh(b(image("2"))).sendContainers()
	pulling, err := inplace.NewTargetFromJSON(toJSON(t, b(image("bad"))), inplace.TargetOptions{Owner: "mesh", PrePull: true})
	require.NoError(t, err)
	mesh.target = pulling.Vouched()
	mesh.expect(inplace.Stalled, inplace.ReasonImagePullFailed)
	require.False(t, r.gateOpen())

	r.aim(a(image("2"))).alternate("the pod serves with its new image", func() {
		mesh.reconcile()
		r.inch()
	}, func() bool { return r.truth("a").Image == "hub/app:2" && r.gateOpen() })
	r.finishesTruly()
	mesh.reaches(inplace.Stalled, inplace.ReasonImagePullFailed)
	r.requireServing()
	require.Equal(t, "hub/app:2", r.truth("b").Image)
	require.ElementsMatch(t, list("a", "b"), r.restarted())
}

func TestRaceAResizeIsCalledOffWhileTheNewImageHasYetToStart(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.37"}).start(a(restartsForCPU), a(`startupProbe: {exec: {command: [up]}, failureThreshold: 30}`))
	r.setImage("2", fake.Image{StartTime: 2 * time.Minute})
	r.aim(a(image("2"))).sendContainers()
	r.settle()
	r.aim(a(image("2") + ", " + cpu("200m"))).failToResize()
	require.Equal(t, "hub/app:2", r.truth("a").Image)
	require.False(t, r.truth("a").Started)
	require.True(t, *r.shown("a").Started, "the kubelet carries this over from the old container")

	r.aim(a(image("2"))).reaches(inplace.Done, "")
	require.True(t, r.truth("a").Started)
	r.finishesTruly()
	require.Equal(t, list("a"), r.restarted())
}
