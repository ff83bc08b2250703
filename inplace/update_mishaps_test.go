package inplace_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/record"
)

// None of these mishaps is the pod's fault, so none may keep it out of service.

// fill leaves this many bytes of room in the pod's annotations.
func (r *rig) fill(left int) {
	const key = "filler"
	r.setAnnotation(key, strings.Repeat("x", record.Room(r.pod().Annotations)-len(key)-left))
}

func TestFullAnnotationsStallAnUpdateBeforeTheDrain(t *testing.T) {
	for name, change := range map[string]string{"an image": a(image("2")), "a restarting resize": a(cpu("200m"))} {
		t.Run(name, func(t *testing.T) {
			r := running(t, a(restartsForCPU))
			r.fill(300)
			r.aim(change).expect(inplace.Stalled, inplace.ReasonAnnotationsFull)
			require.Empty(t, r.requests())
			r.patch(annotate("filler: null"))
			r.finishesTruly()
			require.Equal(t, list("a"), r.restarted())
		})
	}
}

func TestNearlyFullAnnotationsTakeWhatFits(t *testing.T) {
	r := running(t)
	r.fill(300)
	r.aim(labels("app: x")).finish()
	require.Equal(t, "x", r.pod().Labels["app"])
	r.TakeRequests()
	r.aim(labels("app: x"), annotate("long: "+strings.Repeat("x", 400))).expect(inplace.Stalled, inplace.ReasonAnnotationsFull)
	require.Empty(t, r.requests())
}

func TestARecordThatCouldPassItsOwnLimitIsNeverBegun(t *testing.T) {
	many := func(tag string) string {
		var containers []string
		for i := range 130 {
			containers = append(containers, fmt.Sprintf("{name: c%d, %s}", i, image(tag)))
		}
		return spec("containers: [" + strings.Join(containers, ", ") + "]")
	}
	r := newRig(t, fake.Options{})
	r.base = list(many("1"))
	pod, err := r.aim().target.Stamp(r.newPod())
	require.NoError(t, err)
	r.Create(pod)
	r.aim(many("2")).expect(inplace.Stalled, inplace.ReasonAnnotationsFull)
	require.Equal(t, pod.Spec, r.pod().Spec)
	r.requireGateOpen()
}

func TestAnnotationsThatFillUpInMidUpdateCannotKeepTheGateClosed(t *testing.T) {
	for _, tag := range list("2", "alias") {
		for moves := 0; moves < 14; moves += 2 {
			t.Run(fmt.Sprint(tag, "/after ", moves), func(t *testing.T) {
				r := running(t).aim(a(image(tag)))
				r.reconcile()
				for range moves {
					r.inch()
					r.reconcile()
				}
				r.fill(0)
				if result := r.run(); result.Phase != inplace.Done {
					r.expect(inplace.Stalled, inplace.ReasonAnnotationsFull)
				}
				r.requireServing()
				r.patch(annotate("filler: null"))
				r.finishesTruly()
				require.Equal(t, list("a"), r.restarted())
			})
		}
	}
}

func TestNewsThatDoesNotFitTheRecordIsLeftOut(t *testing.T) {
	r := running(t)
	r.aim(a(image("bad"))).send()
	r.fill(0)
	r.settle()
	require.Equal(t, inplace.Stalled, r.reconcile().Phase)
	require.Empty(t, r.writesSent())
}

// A scriptedPuller answers as it is told, and knows whether it has something to clean up.
type scriptedPuller struct {
	answer     inplace.Status
	releaseErr error
	holds      bool
}

func (p *scriptedPuller) Pull(context.Context, *corev1.Pod, map[string]string, map[string]string) (inplace.Status, error) {
	p.holds = true
	return p.answer, nil
}

func (p *scriptedPuller) Release(context.Context, *corev1.Pod) error {
	p.holds = p.holds && p.releaseErr != nil
	return p.releaseErr
}

func TestAPullThatCannotBeEndedCannotKeepTheGateClosed(t *testing.T) {
	for name, c := range map[string]struct {
		hasPuller, prePull bool
		err                string
	}{
		"Release fails":                   {true, true, "no way"},
		"Release fails, with PrePull off": {true, false, "no way"},
		"no Puller":                       {false, true, "Options.Puller"},
		"no Puller, with PrePull off":     {false, false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r, puller := running(t), &scriptedPuller{answer: inplace.Status{Phase: inplace.Waiting}}
			pulling := inplace.Options{Cluster: r.Capabilities(), Puller: puller}
			r.use(pulling)
			r.aim(a(image("2"))).write()
			r.options.PrePull = true
			r.aim(a(image("2")), b(image("2"))).reconcile()
			require.True(t, puller.holds && !r.gateOpen())

			if puller.releaseErr = errors.New("no way"); !c.hasPuller {
				r.use(inplace.Options{Cluster: r.Capabilities()})
			}
			r.options.PrePull = c.prePull
			r.settle()
			if _, err := r.aim(a(image("2"))).try(); c.err == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.err)
			}
			r.requireServing()

			puller.releaseErr = nil
			r.use(pulling)
			r.finishesTruly()
			require.False(t, c.hasPuller && puller.holds, "the clean-up was forgotten")
		})
	}
}

func leaderChanged() error {
	return apierrors.NewInternalError(errors.New("etcdserver: leader changed"))
}

func TestAPassingServerErrorIsNoVerdictAndCostsNoSecondDrain(t *testing.T) {
	bare404 := &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound}}
	for name, cause := range map[string]error{"404": bare404, "500": leaderChanged()} {
		t.Run(name+"/label", func(t *testing.T) {
			r := running(t).aim(labels("x: z"))
			r.FailNextWrite(cause)
			result, err := r.try()
			require.Equal(t, apierrors.ReasonForError(cause), apierrors.ReasonForError(err))
			require.Equal(t, inplace.Waiting, result.Phase)
			r.expect(inplace.Done, "")
		})
		t.Run(name+"/image", func(t *testing.T) {
			r := running(t).aim(a(image("2")))
			r.expect(inplace.Waiting, inplace.ReasonDraining)
			r.settle()
			r.FailNextWrite(cause)
			result, err := r.try()
			require.Equal(t, apierrors.ReasonForError(cause), apierrors.ReasonForError(err))
			require.Equal(t, inplace.Waiting, result.Phase)
			require.Zero(t, r.finishesTruly())
			require.Equal(t, list("patch/status", "patch/ refused", "patch/", "patch/status"), r.requests())
		})
	}
}

func TestAServerErrorThatOutlastsTheDeadlineReopensTheGate(t *testing.T) {
	r := running(t).aim(a(image("2")))
	mend := r.refuseSpecChanges(leaderChanged())
	r.expect(inplace.Waiting, inplace.ReasonDraining)
	for _, open := range []bool{false, true} {
		r.pass(6 * time.Minute)
		_, err := r.try()
		require.ErrorContains(t, err, "leader changed")
		require.Equal(t, open, r.gateOpen())
	}
	mend()
	r.finishesTruly()
	require.Equal(t, list("a"), r.restarted())
}

func TestAWaitStoredByAFastClockLastsNoLongerThanItsLength(t *testing.T) {
	// Each case calls fast before the write that stores its wait.
	for name, c := range map[string]struct {
		gated  bool
		store  func(r *rig, fast func(), puller *scriptedPuller)
		length time.Duration
		phase  inplace.Phase
		reason inplace.Reason
	}{
		"a drain and its grace period": {true, func(r *rig, fast func(), _ *scriptedPuller) {
			r.options.GracePeriod = 20 * time.Second
			fast()
			r.aim(a(image("2"))).reaches(inplace.Waiting, inplace.ReasonGracePeriod)
		}, 20 * time.Second, inplace.Done, ""},
		"the grace period alone": {true, func(r *rig, fast func(), _ *scriptedPuller) {
			r.options.GracePeriod = 20 * time.Second
			r.aim(a(image("2"))).reconcile()
			r.settle()
			fast()
			r.expect(inplace.Waiting, inplace.ReasonGracePeriod)
		}, 20 * time.Second, inplace.Done, ""},
		"the deadline": {true, func(r *rig, fast func(), _ *scriptedPuller) {
			fast()
			r.aim(a(image("unready"))).send()
		}, 10 * time.Minute, inplace.Stalled, inplace.ReasonContainerNotReady},
		"the deadline of a resize": {true, func(r *rig, fast func(), _ *scriptedPuller) {
			r.crowd()
			fast()
			r.aim(a(cpu("3"))).send()
		}, 5 * time.Minute, inplace.Stalled, inplace.ReasonResizeDeferred},
		"a doubtful status": {false, func(r *rig, fast func(), _ *scriptedPuller) {
			r.aim(a(image("alias"))).send()
			r.settle()
			fast()
			r.expect(inplace.Waiting, inplace.ReasonSettling)
		}, oneTimer, inplace.Done, ""},
		"a refusal": {true, func(r *rig, fast func(), _ *scriptedPuller) {
			fast()
			r.FailNextWrite(statusError(422, "Invalid", metav1.StatusCause{}))
			r.aim(labels("x: z")).expect(inplace.Stalled, inplace.ReasonInvalid)
		}, 5 * time.Second, inplace.Done, ""},
		"a failed pull": {true, func(r *rig, fast func(), puller *scriptedPuller) {
			r.options.PrePull, puller.answer = true, inplace.Status{Phase: inplace.Stalled, Reason: inplace.ReasonImagePullFailed}
			fast()
			r.aim(a(image("2"))).expect(inplace.Stalled, inplace.ReasonImagePullFailed)
			puller.answer = inplace.Status{Phase: inplace.Done}
		}, 30 * time.Second, inplace.Done, ""},
	} {
		t.Run(name, func(t *testing.T) {
			// This version has no generation, which would end some waits early.
			r, puller := newRig(t, fake.Options{Version: "1.33"}).launch(c.gated), &scriptedPuller{}
			options := inplace.Options{Cluster: r.Capabilities(), Puller: puller}
			c.store(r, func() {
				options.Clock = clocktesting.NewFakeClock(r.clock.Now().Add(time.Hour))
				r.updater = inplace.NewUpdater(r.Adapter, options)
			}, puller)
			r.use(options)
			start := r.clock.Now()
			r.reaches(c.phase, c.reason)
			require.InDelta(t, c.length, r.clock.Since(start), float64(tick))
		})
	}
}
