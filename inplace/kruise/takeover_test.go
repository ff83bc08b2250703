package kruise_test

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/hashing"
	"github.com/podupdate/podupdate/inplace"
)

const (
	imageOfA = `"lastContainerStatuses":{"a":{"imageID":"OLD"}},"containerBatchesRecord":[{"timestamp":"NOW","containers":["a"]}]`
	afterA   = imageOfA + `,"preCheckBeforeNext":{"containersRequiredReady":["a"]},`
	batchOfB = `"containerBatchesRecord":[{"timestamp":"NOW","containers":["b"]}]`
)

func inGrace(fields string) func(*fixture) {
	return func(f *fixture) {
		f.drain()
		f.begin(`"lastContainerStatuses":null`, annotation(graceKey, `{"revision":"web-2","graceSeconds":30,`+fields+`}`))
	}
}

// restarting leaves the pod as it is just after Kruise's write: the kubelet has not seen it.
func restarting(name, fields string) func(*fixture) {
	return func(f *fixture) {
		if len(f.pod().Spec.ReadinessGates) > 0 {
			f.drain()
		}
		f.begin(fields, image(0, name))
	}
}

func restarted(name, fields string) func(*fixture) {
	return func(f *fixture) {
		restarting(name, fields)(f)
		f.Clock.Step(2 * time.Second)
		f.Settle()
	}
}

func metadataPatch(patch string) string {
	return `"metaDataPatch":"` + base64.StdEncoding.EncodeToString([]byte(patch)) + `"`
}

func TestTakeOverFinishesWithNoExtraRestartAndNoLostChange(t *testing.T) {
	both := []edit{image(0, "a:2"), image(1, "b:2")}
	bothOwed := `"containerImages":{"a":"a:2","b":"b:2"}`
	tests := map[string]struct {
		noGate  bool
		kruise  func(*fixture)
		current []edit
		// next is the target, where that is not current.
		next   []edit
		first  inplace.Reason
		starts []string
	}{
		"never updated": {kruise: func(f *fixture) { f.write(label(revisionKey, "web-2")) }},
		"settled": {
			kruise:  func(f *fixture) { restarted("a:2", imageOfA)(f); f.setGate(corev1.ConditionTrue) },
			current: both[:1], starts: []string{"a:2"},
		},
		"settled with no gate": {noGate: true, kruise: restarted("a:2", imageOfA), current: both[:1], starts: []string{"a:2"}},
		"settled on another name for the same content, with no gate": {
			noGate: true, kruise: restarted("a:alias", imageOfA), current: []edit{image(0, "a:alias")}, starts: []string{"a:alias"},
		},
		"settled on an image that admission rewrote": {
			kruise:  func(f *fixture) { restarted("mirror/a:2", imageOfA)(f); f.setGate(corev1.ConditionTrue) },
			current: both[:1], starts: []string{"mirror/a:2"},
		},
		"drained, and nothing written": {kruise: (*fixture).drain},
		"in its grace period":          {kruise: inGrace(bothOwed), current: both, first: inplace.ReasonGracePeriod, starts: []string{"a:2", "b:2"}},
		"in its grace period, under the older keys and a short hash": {
			kruise: func(f *fixture) {
				f.drain()
				f.write(label(revisionKey, "2"), annotation("inplace-update-state", `{}`),
					annotation("inplace-update-grace", `{"revision":"web-2","graceSeconds":5,`+bothOwed+`}`))
			},
			current: both, first: inplace.ReasonGracePeriod, starts: []string{"a:2", "b:2"},
		},
		"in its grace period, and rolled back": {kruise: inGrace(bothOwed), current: both, next: []edit{}},
		"in its grace period, and superseded": {
			kruise: inGrace(bothOwed), current: both, next: []edit{image(0, "a:3"), image(1, "b:2")},
			first: inplace.ReasonGracePeriod, starts: []string{"a:3", "b:2"},
		},
		"with the grace record of another revision": {
			kruise: func(f *fixture) {
				inGrace(bothOwed)(f)
				f.write(label(revisionKey, "web-1"))
			},
		},
		"with a grace record of forged values": {
			kruise:  inGrace(`"containerImages":{"a":"evil","b":"evil","proxy":"evil","absent":"evil"},"containerResources":{"a":{"limits":{"cpu":"1e999999999"}}}`),
			current: both[:1], first: inplace.ReasonGracePeriod, starts: []string{"a:2"},
		},
		"waiting for a container":               {kruise: restarting("a:2", imageOfA), current: both[:1], first: inplace.ReasonRestarting, starts: []string{"a:2"}},
		"waiting for a container, with no gate": {noGate: true, kruise: restarting("a:2", imageOfA), current: both[:1], first: inplace.ReasonRestarting, starts: []string{"a:2"}},
		"waiting for a container, with no list of batches": {
			kruise: restarting("a:2", `"lastContainerStatuses":{"a":{"imageID":"OLD"}}`), current: both[:1], first: inplace.ReasonRestarting, starts: []string{"a:2"},
		},
		"waiting for a container that has restarted": {kruise: restarted("a:2", imageOfA), current: both[:1], starts: []string{"a:2"}},
		"waiting for a slow pull": {
			kruise: restarted("a:slow", imageOfA), current: []edit{image(0, "a:slow")}, first: inplace.ReasonRestarting, starts: []string{"a:slow"},
		},
		"waiting for another name for the same content": {
			kruise: restarting("a:alias", imageOfA), current: []edit{image(0, "a:alias")}, first: inplace.ReasonRestarting, starts: []string{"a:alias"},
		},
		"waiting for the same content, which has restarted": {
			kruise: restarted("a:alias", imageOfA), current: []edit{image(0, "a:alias")}, first: inplace.ReasonSettling, starts: []string{"a:alias"},
		},
		"waiting for the same content, which the daemon has seen": {
			kruise: func(f *fixture) {
				restarted("a:alias", imageOfA)(f)
				f.write(annotation(daemonKey, report("a", f.Truth(podKey(), "a").ID, hashing.Container(&f.pod().Spec.Containers[0]))))
			},
			current: []edit{image(0, "a:alias")}, starts: []string{"a:alias"},
		},
		"stuck on an unpullable image, and rolled back": {
			kruise: restarted("a:typo", imageOfA), current: []edit{image(0, "a:typo")}, next: []edit{}, first: inplace.ReasonRestarting, starts: []string{"a:1"},
		},
		"between batches, with the first to come": {
			kruise: restarting("a:2", afterA+`"nextContainerImages":{"b":"b:2"}`), current: both, first: inplace.ReasonRestarting, starts: []string{"a:2", "b:2"},
		},
		"between batches, with the first done": {
			kruise: restarted("a:2", afterA+`"nextContainerImages":{"b":"b:2"}`), current: both, first: inplace.ReasonRestarting, starts: []string{"a:2", "b:2"},
		},
		"between batches, and superseded in the first": {
			kruise: restarted("a:2", afterA+`"nextContainerImages":{"b":"b:2"}`), current: both, next: []edit{image(0, "a:3"), image(1, "b:2")},
			first: inplace.ReasonRestarting, starts: []string{"a:2", "a:3", "b:2"},
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, !tt.noGate)
			tt.kruise(f)
			options := inplace.TargetOptions{GracePeriod: 30 * time.Second}
			target := newTarget(t, "web-2", options, tt.current...)
			f.takeOver(target)
			if tt.next != nil {
				target = newTarget(t, "web-3", options, tt.next...)
			}
			assert.Equal(t, tt.first, f.reconcile(target).Reason)
			f.finish(target)
			assert.Equal(t, tt.starts, f.starts())
			planned, unplanned, err := inplace.Restarts(f.pod(), "b")
			require.NoError(t, err)
			assert.Equal(t, []int32{f.Truth(podKey(), "b").RestartCount, 0}, []int32{planned, unplanned})
		})
	}
}

func TestTakeOverKeepsWhatIsLeftOfTheGracePeriod(t *testing.T) {
	tests := map[string]struct{ ours, elapsed, left time.Duration }{
		"the target has the same period":  {30 * time.Second, 20 * time.Second, 10 * time.Second},
		"the target has none":             {0, 20 * time.Second, 10 * time.Second},
		"Kruise's clock was an hour fast": {0, -time.Hour, 30 * time.Second},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, true)
			inGrace(`"containerImages":{"a":"a:2"}`)(f)
			f.Clock.Step(tt.elapsed)
			target := newTarget(t, "web-2", inplace.TargetOptions{GracePeriod: tt.ours}, image(0, "a:2"))
			f.takeOver(target)
			assert.Equal(t, tt.left, f.reconcile(target).RequeueAfter)
			f.Clock.Step(tt.left - time.Second)
			assert.Equal(t, "a:1", f.reconcile(target).Pod.Spec.Containers[0].Image)
			f.Clock.Step(time.Second)
			assert.Equal(t, "a:2", f.reconcile(target).Pod.Spec.Containers[0].Image)
		})
	}
}

func TestTakeOverHoldsTheNextBatchForTheFirst(t *testing.T) {
	tests := map[string]struct {
		image  string
		kruise func(*fixture)
		reason inplace.Reason
	}{
		"it is not ready":     {"a:unready", restarted("a:unready", afterA+`"nextContainerImages":{"b":"b:2"}`), inplace.ReasonContainerNotReady},
		"it cannot be pulled": {"a:typo", restarted("a:typo", afterA+`"nextContainerImages":{"b":"b:2"}`), inplace.ReasonImagePullFailed},
		"it is only awaited": {
			"a:unready", restarted("a:unready", `"preCheckBeforeNext":{"containersRequiredReady":["a"]},"nextContainerImages":{"b":"b:2"}`),
			inplace.ReasonContainerNotReady,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, true)
			tt.kruise(f)
			target := newTarget(t, "web-2", inplace.TargetOptions{}, image(0, tt.image), image(1, "b:2"))
			f.takeOver(target)
			f.Clock.Step(time.Hour)
			result := f.reconcile(target)
			assert.Equal(t, inplace.Stalled, result.Phase)
			assert.Equal(t, tt.reason, result.Reason)
			assert.Equal(t, "b:1", result.Pod.Spec.Containers[1].Image)
		})
	}
}

func TestTakeOverFinishesResizes(t *testing.T) {
	sent := func(edit edit) func(*fixture) {
		return func(f *fixture) {
			f.resize(edit)
			f.begin(`"updateResources":true,` + batchOfB)
		}
	}
	cpu, memory := limit("cpu", "2"), limit("memory", "2Gi")
	tests := map[string]struct {
		kruise  func(*fixture)
		current []edit
		first   inplace.Reason
		starts  []string
		want    string
	}{
		"owed in the grace period": {inGrace(`"containerResources":{"b":{"limits":{"cpu":"64"}}}`), []edit{cpu}, inplace.ReasonResizing, nil, "2 2 1Gi"},
		"owed in the next batch": {
			restarted("a:2", afterA+`"nextContainerResources":{"b":{"limits":{"memory":"2Gi"}}}`),
			[]edit{image(0, "a:2"), memory}, inplace.ReasonResizing, []string{"a:2", "b:1"}, "1 1 2Gi",
		},
		"owed in a batch that Kruise has skipped": {
			func(f *fixture) {
				restarted("a:alias", afterA+`"nextContainerResources":{"b":{"limits":{"cpu":"2"}}}`)(f)
				f.setGate(corev1.ConditionTrue)
			},
			[]edit{image(0, "a:alias"), cpu}, inplace.ReasonResizing, []string{"a:alias"}, "2 2 1Gi",
		},
		"sent, and still listed as owed": {
			func(f *fixture) {
				inGrace(`"containerResources":{"b":{"limits":{"memory":"2Gi"}}}`)(f)
				f.resize(memory)
			},
			[]edit{memory}, inplace.ReasonResizing, []string{"b:1"}, "1 1 2Gi",
		},
		"sent":                        {sent(cpu), []edit{cpu}, inplace.ReasonResizing, nil, "2 2 1Gi"},
		"sent, with a restart":        {func(f *fixture) { f.drain(); sent(memory)(f) }, []edit{memory}, inplace.ReasonResizing, []string{"b:1"}, "1 1 2Gi"},
		"finished":                    {func(f *fixture) { sent(cpu)(f); f.Settle() }, []edit{cpu}, "", nil, "2 2 1Gi"},
		"an autoscaler's, left alone": {sent(limit("cpu", "3")), nil, "", nil, "3 3 1Gi"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, true)
			tt.kruise(f)
			target := newTarget(t, "web-2", inplace.TargetOptions{}, tt.current...)
			f.takeOver(target)
			assert.Equal(t, tt.first, f.reconcile(target).Reason)
			f.finish(target)
			size := f.Truth(podKey(), "b").Resources
			assert.Equal(t, tt.want, fmt.Sprint(size.Requests.Cpu(), size.Limits.Cpu(), size.Limits.Memory()))
			assert.Equal(t, tt.starts, f.starts())
		})
	}
}

func TestTakeOverWritesOwedMetadataFromTheTarget(t *testing.T) {
	f := newFixture(t, true)
	inGrace(metadataPatch(`{"metadata":{"labels":{"tier":null,"track":"forged","injected":"forged","extra":"forged"},
		"annotations":{"note":"forged","podupdate.io/stamp":null}}}`))(f)
	target := newTarget(t, "web-2", inplace.TargetOptions{}, label("track", "stable"), annotation("note", "new"),
		func(meta *metav1.ObjectMeta, _ *corev1.PodSpec) { delete(meta.Labels, "tier") })
	f.takeOver(target)
	f.finish(target)
	assert.Equal(t, map[string]string{revisionKey: "web-2", "injected": "yes", "track": "stable"}, f.pod().Labels)
	assert.Equal(t, "new", f.pod().Annotations["note"])
	assert.Empty(t, f.starts())
}

func TestTakeOverLeavesNoStaleEnvValue(t *testing.T) {
	written := func(fields string) func(*fixture) {
		return func(f *fixture) {
			f.drain()
			f.begin(`"updateEnvFromMetadata":true,`+fields, annotation("config", "2"))
		}
	}
	daemon := func(f *fixture) {
		f.Clock.Step(time.Second)
		f.Settle()
		require.NoError(f, f.Kubelet().Crash(podKey(), "b"))
		f.Settle()
	}
	tests := map[string]struct {
		kruise func(*fixture)
		mode   inplace.StaleEnv
		first  inplace.Reason
		// daemonRestarts says that the daemon does its part after the takeover.
		daemonRestarts bool
	}{
		"owed, and we restart":             {inGrace(`"containerRefMetadata":{"b":{"annotations":{"config":"2"}}}`), inplace.StaleEnvRestart, inplace.ReasonGracePeriod, false},
		"written, and we restart":          {written(batchOfB), inplace.StaleEnvRestart, inplace.ReasonRestarting, false},
		"written, and the daemon restarts": {written(batchOfB), inplace.StaleEnvAgent, inplace.ReasonAwaitingAgent, true},
		"written along with a resize":      {written(`"updateResources":true,` + batchOfB), inplace.StaleEnvAgent, inplace.ReasonSettling, true},
		"restarted already":                {func(f *fixture) { written(batchOfB)(f); daemon(f) }, inplace.StaleEnvRestart, "", false},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, true)
			tt.kruise(f)
			target := newTarget(t, "web-2", inplace.TargetOptions{StaleEnv: tt.mode}, annotation("config", "2"))
			f.takeOver(target)
			assert.Equal(t, tt.first, f.reconcile(target).Reason)
			if tt.daemonRestarts {
				daemon(f)
			}
			f.finish(target)
			assert.Equal(t, "2", f.Truth(podKey(), "b").Env["CONFIG"])
			assert.Len(t, f.starts(), 1)
		})
	}
}

func TestTakeOverReplacesAStampThatKruiseHasOvertaken(t *testing.T) {
	f := newFixture(t, true)
	original := newTarget(t, "web-1", inplace.TargetOptions{})
	f.takeOver(original)
	restarted("a:2", imageOfA)(f)
	f.takeOver(newTarget(t, "web-2", inplace.TargetOptions{}, image(0, "a:2")))
	f.finish(original)
	assert.Equal(t, []string{"a:2", "a:1"}, f.starts())
}

func TestTakeOverKeepsAnUpdateOfOursThatIsUnderWay(t *testing.T) {
	f := newFixture(t, true)
	f.begin(`"lastContainerStatuses":null`)
	target := newTarget(t, "web-3", inplace.TargetOptions{}, image(0, "a:3"), image(1, "b:3")).Vouched()
	f.reconcile(target)
	f.Settle()
	progress := f.reconcile(target).Pod.Annotations[progressKey]
	f.takeOver(target)
	assert.Equal(t, progress, f.pod().Annotations[progressKey])
	f.finish(target)
	assert.Equal(t, []string{"a:3", "b:3"}, f.starts())
}
