package inplace_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/podadapter"
)

// These tests are about asking the kubelet where the gate has no echo: by a toleration, which the
// generation answers. Another name for the same content is the simplest change that needs it.

// oneTimer is the fallback for one container, with the default settle and termination grace periods.
const oneTimer = 5*time.Second + 30*time.Second + time.Minute

func isQuestion(t corev1.Toleration) bool { return t.Key == "podupdate.io/question" }

func (r *rig) hasQuestion() bool { return slices.ContainsFunc(r.pod().Spec.Tolerations, isQuestion) }

func TestAPlainChangeCostsNoReadAndNoToleration(t *testing.T) {
	for name, c := range map[string]struct{ base, change string }{
		"an image":                             {a("tty: false"), a(image("2"))},
		"an image, with a probe":               {a(probed), a(image("2"))},
		"a resize":                             {a("tty: false"), a(cpu("200m"))},
		"a resize, with a probe":               {a(probed), a(cpu("200m"))},
		"a resize of the CPU limit":            {a(limits("cpu: 200m")), a(limits("cpu: 150m"))},
		"an image, with a value that it reads": {a(readsAppLabel), a(image("2")) + "\n" + labels("app: x")},
	} {
		t.Run(name, func(t *testing.T) {
			eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
				begin(c.base)
				require.Zero(t, r.aim(c.change).finishesTruly())
				requests := r.requests()
				require.Subset(t, list("patch/", "patch/status", "patch/resize"), requests)
				require.LessOrEqual(t, len(requests), 4, requests)
				require.False(t, r.hasQuestion())
			})
		})
	}
}

func TestAnUpdaterAsksByTolerationAndReadsOnlyWhatItsTypesHide(t *testing.T) {
	for name, adapter := range map[string]func(*rig) podadapter.AdapterWithPatch{
		"controller-runtime": func(r *rig) podadapter.AdapterWithPatch { return podadapter.NewRuntime(r.Client()) },
		"client-go":          func(r *rig) podadapter.AdapterWithPatch { return podadapter.NewTyped(r.Clientset().CoreV1()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{}).launch(false)
			r.updater = inplace.NewUpdater(adapter(r), inplace.Options{Cluster: r.Capabilities(), Clock: r.clock})
			require.Zero(t, r.aim(a(image("alias"))).finishesTruly())
			require.True(t, r.hasQuestion())
			require.Equal(t, !newer.ShowsObservedGeneration(), slices.Contains(r.requests(), "get/"))
			require.Equal(t, list("a"), r.restarted())
		})
	}
}

func TestAClusterWithNoGenerationIsNeitherReadNorAsked(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.33"}).launch(false)
	require.InDelta(t, oneTimer, r.aim(a(image("alias"))).finishesTruly(), float64(tick))
	require.False(t, r.hasQuestion())
	require.NotContains(t, r.requests(), "get/")
}

func TestACallerOfNextStepIsSparedTheTimerIfItSuppliesTheGeneration(t *testing.T) {
	for name, supplies := range map[string]bool{"it does": true, "it does not": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{}).launch(false).aim(a(image("alias")))
			start, cluster, wanted := r.clock.Now(), r.Capabilities(), false
			for steps := 0; ; steps++ {
				require.Less(t, steps, 200, "the update does not end")
				step, err := inplace.NextStep(r.pod(), r.target, cluster, r.clock.Now())
				require.NoError(t, err)
				if wanted = wanted || step.WantsGeneration(); step.WantsGeneration() && supplies {
					observed, err := podadapter.ObservedGeneration(r.ctx, r.Adapter, step.Pod)
					require.NoError(t, err)
					step, err = step.WithGeneration(observed)
					require.NoError(t, err)
					require.False(t, step.WantsGeneration())
				}
				if step.Phase == inplace.Done {
					break
				}
				if step.Write == nil {
					r.inch()
					continue
				}
				_, err = step.Write.Send(r.ctx, r.Adapter, step.Pod)
				require.NoError(t, err)
			}
			r.runsItsSpec()
			require.Equal(t, !newer.ShowsObservedGeneration(), wanted)
			known, took := supplies || newer.ShowsObservedGeneration(), oneTimer
			if known {
				took = 0
			}
			require.Equal(t, known, r.hasQuestion())
			require.InDelta(t, took, r.clock.Since(start), float64(tick)/2)
		})
	}
}

func TestATolerationThatDoesNotLandLeavesTheTimer(t *testing.T) {
	for name, refusal := range map[string]error{
		"refused": apierrors.NewForbidden(corev1.Resource("pods"), "db", errors.New("pod tolerations conflict with its namespace whitelist")),
		"dropped": nil,
	} {
		admit := func(pod *corev1.Pod) error {
			pod.Spec.Tolerations = slices.DeleteFunc(pod.Spec.Tolerations, isQuestion)
			return refusal
		}
		for shape, c := range map[string]struct {
			gated bool
			base  []string
			want  time.Duration
		}{
			"no gate":                      {false, nil, oneTimer},
			"a gate that has no echo, too": {true, list(b(image("unready"))), 5*time.Second + oneTimer},
		} {
			t.Run(name+"/"+shape, func(t *testing.T) {
				r, tries := newRig(t, fake.Options{}).launch(c.gated, c.base...), 0
				r.Admit(func(admission fake.Admission) error {
					if !slices.ContainsFunc(admission.Pod.Spec.Tolerations, isQuestion) {
						return nil
					}
					tries++
					return admit(admission.Pod)
				})
				require.InDelta(t, c.want, r.aim(a(image("alias"))).finishesTruly(), float64(2*tick))
				require.Contains(t, []int{1, 2}, tries, "once for the drain and once for the image, at most")
				require.Equal(t, list("a"), r.restarted())
			})
		}
	}
}

// A contextlessAdapter is a caller's own: no request for the raw reply gets through it.
type contextlessAdapter struct{ podadapter.AdapterWithPatch }

func (c contextlessAdapter) GetPod(_ context.Context, namespace, name string) (*corev1.Pod, error) {
	return c.AdapterWithPatch.GetPod(context.Background(), namespace, name)
}

func TestAnAdapterThatCannotReadTheGenerationLeavesTheTimer(t *testing.T) {
	r, want := newRig(t, fake.Options{}).launch(false), oneTimer
	if newer.ShowsObservedGeneration() {
		want = 0
	}
	r.updater = inplace.NewUpdater(contextlessAdapter{r.Adapter}, inplace.Options{Cluster: r.Capabilities(), Clock: r.clock})
	require.InDelta(t, want, r.aim(a(image("alias"))).finishesTruly(), float64(tick)/2)
}

func TestNoPlanCountsTheQuestionAsAChange(t *testing.T) {
	const theirs = `tolerations: [{key: theirs, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]`
	for name, derive := range map[string]func(target, old *inplace.Target) *inplace.Target{
		"stamped":  func(target, _ *inplace.Target) *inplace.Target { return target },
		"enforced": func(target, _ *inplace.Target) *inplace.Target { return target.Enforced() },
		"vouched":  func(target, _ *inplace.Target) *inplace.Target { return target.Vouched() },
		"from":     (*inplace.Target).From,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{}).launch(false)
			r.aim(a(image("alias"))).finishesTruly()
			require.True(t, r.hasQuestion())
			if name != "stamped" {
				r.patch(annotate(stampKey + ": null"))
			}
			old := r.target
			r.target = derive(old, old)
			for _, change := range r.plan().Changes {
				require.NotContains(t, change.Path, "tolerations")
			}
			require.False(t, r.plan().Disrupts())
			r.finish()

			// The server would refuse a list that lacks it.
			r.aim(a(image("alias")), spec(theirs))
			r.target = derive(r.target, old)
			r.finish()
			require.True(t, r.hasQuestion())
			require.True(t, slices.ContainsFunc(r.pod().Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "theirs" }))
			require.Equal(t, inplace.UpToDate, r.plan().Verdict)
		})
	}
}

func TestAKubeletThatIsStillPullingAtTheDeadlineStallsARollback(t *testing.T) {
	r := newRig(t, fake.Options{}).launch(false)
	r.options.Deadline = 2 * time.Minute
	r.setImage("2", fake.Image{PullTime: time.Hour})
	r.aim(a(image("2"))).reconcile()
	r.settle()
	r.aim().reconcile()
	r.pass(3 * time.Minute)
	require.False(t, r.truth("a").Running)
	require.NotNil(t, r.shown("a").State.Running)
	r.expect(inplace.Stalled, inplace.ReasonSettling)

	r.pass(time.Hour)
	r.finishesTruly()
}

type unreadablePods struct{ podadapter.AdapterWithPatch }

func (unreadablePods) GetPod(_ context.Context, _, name string) (*corev1.Pod, error) {
	return nil, apierrors.NewForbidden(corev1.Resource("pods"), name, errors.New("no role allows it"))
}

func TestARoleThatMayNotGetPodsStillMendsOneThatIsDown(t *testing.T) {
	r := newRig(t, fake.Options{}).launch(true)
	r.updater = inplace.NewUpdater(unreadablePods{r.Adapter}, inplace.Options{Cluster: r.Capabilities(), Clock: r.clock})
	r.crash("a")
	r.move(fake.Publish)
	require.Nil(t, r.shown("a").State.Running)
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.finishesTruly()
}
