package inplace_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// In each of these situations status alone cannot tell how far the kubelet has got.

func TestAPendingPodWithAnOpenGateIsDrainedLikeAnyOther(t *testing.T) {
	const grace = 10 * time.Second
	for name, base := range map[string]string{
		"an init container is being pulled": initial(image("far")),
		"the container itself is":           a(image("far")),
		"another container is":              b(image("far")),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{})
			r.setImage("far", fake.Image{PullTime: 20 * time.Second})
			r.base, r.options.GracePeriod = list(base), grace
			pod, err := r.aim().target.Stamp(r.newPod())
			require.NoError(t, err)
			r.Create(pod)
			r.reconcile()
			r.settle()
			require.True(t, r.gateOpen() && r.pod().Status.Phase == corev1.PodPending)

			// The kubelet goes on from the version with the open gate.
			before := r.pod().Spec.Containers[0].Image
			r.aim(a(image("2")))
			for range 15 {
				r.expect(inplace.Waiting, inplace.ReasonDraining)
				r.clock.Step(tick)
				r.move(fake.Act, fake.Publish)
			}
			require.True(t, r.ready())
			require.Equal(t, before, r.pod().Spec.Containers[0].Image)
			require.Equal(t, grace, r.finishesTruly())
			require.Equal(t, list("a"), r.restarted())
		})
	}
}

func TestASupersededImageIsDoneSoonAfterTheRightContainerStarts(t *testing.T) {
	for _, last := range list("1", "3") {
		for _, after := range []time.Duration{0, 2 * time.Second, 6 * time.Second} {
			t.Run(fmt.Sprint(last, " after ", after), func(t *testing.T) {
				r := newRig(t, fake.Options{})
				for _, tag := range list("1", "2", "3") {
					r.setImage(tag, fake.Image{StopTime: 6 * time.Second})
				}
				r.launch(false, spec("terminationGracePeriodSeconds: 300"))
				r.aim(a(image("2"))).send()
				if after > 0 {
					r.pass(after)
				}
				start := r.clock.Now()
				done := start.Add(r.aim(a(image(last))).finishesTruly())

				started := r.stops[len(r.stops)-1]
				require.True(t, started.Started && started.Image == "hub/app:"+last, "%+v", started)
				require.WithinRange(t, done, started.Time, started.Time.Add(tick))
				require.LessOrEqual(t, len(r.restarted()), 2)
			})
		}
	}
}

func TestAContainerThatIsNeverReadyDelaysNeitherTheDrainNorTheProofOfAnother(t *testing.T) {
	r := newRig(t, fake.Options{}).launch(true, b(image("unready")))
	require.Zero(t, r.aim(a(image("alias"))).finishesTruly())
	require.Equal(t, list("a"), r.restarted())
}

func TestRoomThatAppearsForARestartingResizeFindsThePodDrained(t *testing.T) {
	for _, after := range []time.Duration{time.Minute, time.Hour} {
		t.Run(after.String(), func(t *testing.T) {
			eachForm(t, func(t *testing.T, r *rig) {
				free := r.start(a(restartsForCPU)).crowd()
				r.aim(a(cpu("3"))).reaches(inplace.Waiting, inplace.ReasonResizeDeferred)
				for range 3 {
					r.pass(after)
					r.reconcile()
				}
				r.settle()
				require.False(t, r.ready())
				free()
				r.finishesTruly()
				require.Equal(t, list("a"), r.restarted())
			})
		})
	}
}

func TestProgressSaysOfAStuckResizeWhatReconcileDoes(t *testing.T) {
	for name, c := range map[string]struct {
		options inplace.TargetOptions
		request string
		phase   inplace.Phase
		reason  inplace.Reason
	}{
		"infeasible": {inplace.TargetOptions{}, "8", inplace.NeedsRecreate, inplace.ReasonResizeInfeasible},
		"infeasible, to stall": {
			inplace.TargetOptions{StuckResize: inplace.StuckResize{Infeasible: inplace.RemedyStall}}, "8", inplace.Stalled, inplace.ReasonResizeInfeasible,
		},
		"infeasible, in place only": {inplace.TargetOptions{Policy: inplace.InPlaceOnly}, "8", inplace.BlockedByPolicy, inplace.ReasonResizeInfeasible},
		"deferred":                  {inplace.TargetOptions{}, "3", inplace.Stalled, inplace.ReasonResizeDeferred},
		"deferred, to recreate": {
			inplace.TargetOptions{StuckResize: inplace.StuckResize{Deferred: inplace.RemedyRecreate}}, "3", inplace.NeedsRecreate, inplace.ReasonResizeDeferred,
		},
	} {
		// From 1.36 it is the server that refuses a size which the node can never fit.
		for _, version := range list("1.32", "1.34", "1.37") {
			t.Run(name+"/"+version, func(t *testing.T) {
				r := newRig(t, fake.Options{Version: version, ResizeGate: ptr.To(true)}).start()
				r.crowd()
				r.options = c.options
				r.aim(a(cpu(c.request))).endsAs(c.phase, c.reason)
				require.Equal(t, c.phase, r.progress().Phase)
				require.Equal(t, c.reason, r.progress().Reason)
			})
		}
	}
}
