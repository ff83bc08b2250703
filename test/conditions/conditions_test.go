// Package conditions checks the condition and podadapter packages against a real API server.
package conditions

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/podadapter"
)

const typeA, typeB corev1.PodConditionType = "example.com/A", "example.com/B"

func strategies() map[string]condition.Strategy {
	return map[string]condition.Strategy{"strategic merge": condition.StrategicMerge, "apply": condition.ServerSideApply}
}

func eachStrategy(t *testing.T, test func(*testing.T, *fixture, condition.Options)) {
	t.Helper()
	f := newFixture(t)
	for name, strategy := range strategies() {
		t.Run(name, func(t *testing.T) { test(t, f, condition.Options{Strategy: strategy}) })
	}
}

func (f *fixture) writer(options condition.Options) *condition.Writer {
	return condition.NewWriter(podadapter.NewRuntime(f.Client), options)
}

func (f *fixture) setTrue(t *testing.T, options condition.Options, pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.Pod {
	t.Helper()
	pod, err := f.writer(options).Set(f.Ctx, pod, corev1.PodCondition{Type: conditionType, Status: corev1.ConditionTrue})
	require.NoError(t, err)
	require.True(t, condition.IsTrue(pod, conditionType))
	return pod
}

func TestStatusFieldThatOurTypesLack(t *testing.T) {
	f := newFixture(t)
	if f.Minor < 31 {
		t.Skip("this server stores no status field that k8s.io/api v0.29 lacks")
	}
	// volumeMounts came to a container's status in 1.30, behind a gate that is on from 1.31.
	plant := func(t *testing.T) *corev1.Pod {
		pod := f.createPod(t, func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "data"}}
			pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
		})
		patch := `{"status":{"containerStatuses":[{"name":"app","image":"app","volumeMounts":[{"name":"data","mountPath":"/data"}]}]}}`
		require.NoError(t, f.Client.Status().Patch(f.Ctx, pod, client.RawPatch(types.MergePatchType, []byte(patch))))
		return pod
	}
	stored := func(t *testing.T, pod *corev1.Pod) bool {
		raw := &unstructured.Unstructured{}
		raw.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
		require.NoError(t, f.Client.Get(f.Ctx, client.ObjectKeyFromObject(pod), raw))
		status, err := json.Marshal(raw.Object["status"])
		require.NoError(t, err)
		return strings.Contains(string(status), `"volumeMounts"`)
	}

	for name, strategy := range strategies() {
		t.Run("survives "+name, func(t *testing.T) {
			options := condition.Options{Strategy: strategy}
			pod := f.setTrue(t, options, plant(t), typeA)
			assert.True(t, stored(t, pod), "after Set")
			_, err := f.writer(options).Remove(f.Ctx, pod, typeA)
			require.NoError(t, err)
			assert.True(t, stored(t, pod), "after Remove")
		})
	}
	t.Run("is lost by an update of the whole status", func(t *testing.T) {
		if _, known := reflect.TypeFor[corev1.ContainerStatus]().FieldByName("VolumeMounts"); known {
			t.Skip("this version of k8s.io/api has the field")
		}
		pod := plant(t)
		require.True(t, stored(t, pod))
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: typeA, Status: corev1.ConditionTrue})
		require.NoError(t, f.Client.Status().Update(f.Ctx, pod))
		assert.False(t, stored(t, pod))
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// countingWriter also returns how many requests it has made, and how many of those failed.
func (f *fixture) countingWriter(options condition.Options) (writer *condition.Writer, requests, failures *atomic.Int32) {
	requests, failures = &atomic.Int32{}, &atomic.Int32{}
	config := rest.CopyConfig(f.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			requests.Add(1)
			resp, err := next.RoundTrip(req)
			if err != nil || resp.StatusCode != http.StatusOK {
				failures.Add(1)
			}
			return resp, err
		})
	})
	return condition.NewWriter(podadapter.NewTyped(kubernetes.NewForConfigOrDie(config).CoreV1()), options), requests, failures
}

func TestEightWritersLoseNothingAndNeverConflict(t *testing.T) {
	const writers, writes = 8, 50
	typeOf := func(i int) corev1.PodConditionType { return corev1.PodConditionType(fmt.Sprint("example.com/W", i)) }
	eachStrategy(t, func(t *testing.T, f *fixture, options condition.Options) {
		writer, requests, failures := f.countingWriter(options)
		pod := f.createPod(t)

		var wg sync.WaitGroup
		for i := range writers {
			wg.Add(1)
			go func() {
				defer wg.Done()
				for n := 1; n <= writes; n++ {
					// Every write starts from the same stale pod.
					_, err := writer.Set(f.Ctx, pod, corev1.PodCondition{Type: typeOf(i), Status: corev1.ConditionTrue, Message: fmt.Sprint(n)})
					assert.NoError(t, err)
				}
			}()
		}
		wg.Wait()

		assert.EqualValues(t, writers*writes, requests.Load())
		assert.Zero(t, failures.Load())
		live := f.Read(pod)
		require.Len(t, live.Status.Conditions, writers)
		for i := range writers {
			assert.Equal(t, fmt.Sprint(writes), condition.Get(live, typeOf(i)).Message)
		}
	})
}

func TestTransitionTimeMovesOnlyWithTheStatusAndNoTextLingers(t *testing.T) {
	eachStrategy(t, func(t *testing.T, f *fixture, options condition.Options) {
		start := time.Unix(1_700_000_000, 0)
		clock := clocktesting.NewFakePassiveClock(start)
		pod, err := f.writer(condition.Options{FieldManager: "another", Clock: clock}).Set(f.Ctx, f.createPod(t), corev1.PodCondition{
			Type: typeA, Status: corev1.ConditionFalse, Reason: "Old", Message: "old", LastProbeTime: metav1.NewTime(start),
		})
		require.NoError(t, err)

		options.Clock = clock
		clock.SetTime(start.Add(time.Hour))
		pod, err = f.writer(options).Set(f.Ctx, pod, corev1.PodCondition{Type: typeA, Status: corev1.ConditionFalse})
		require.NoError(t, err)
		assert.Equal(t, []corev1.PodCondition{{Type: typeA, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(start)}}, pod.Status.Conditions)

		pod = f.setTrue(t, options, pod, typeA)
		assert.Equal(t, metav1.NewTime(clock.Now()), condition.Get(pod, typeA).LastTransitionTime)
	})
}

func TestOneWriterOwnsSeveralTypes(t *testing.T) {
	long := corev1.PodConditionType(strings.Repeat("long.", 40) + "example.com/")
	all := []corev1.PodConditionType{typeA, typeB, long + "A", long + "B"}
	eachStrategy(t, func(t *testing.T, f *fixture, options condition.Options) {
		pod := f.createPod(t)
		for _, conditionType := range all {
			pod = f.setTrue(t, options, pod, conditionType)
		}
		assert.Len(t, pod.Status.Conditions, len(all))
	})
}

func TestRemoveWorksWhoeverCreatedTheCondition(t *testing.T) {
	eachStrategy(t, func(t *testing.T, f *fixture, options condition.Options) {
		for name, strategy := range strategies() {
			t.Run("created by "+name, func(t *testing.T) {
				creator := condition.Options{Strategy: strategy, FieldManager: "another"}
				stale := f.createPod(t)
				pod := f.setTrue(t, creator, f.setTrue(t, creator, stale, typeA), typeB)

				pod, err := f.writer(options).Remove(f.Ctx, pod, typeA)
				require.NoError(t, err)
				assert.Nil(t, condition.Get(pod, typeA))
				assert.True(t, condition.IsTrue(pod, typeB))

				for _, when := range []string{"from a pod that does not show it yet", "when it is absent"} {
					pod, err = f.writer(options).Remove(f.Ctx, stale, typeB)
					require.NoError(t, err, when)
					assert.Empty(t, pod.Status.Conditions, when)
				}
			})
		}
	})
}

func TestWritesWorkOnOddPods(t *testing.T) {
	edits := map[string]func(*corev1.Pod){
		"repeated env name": func(pod *corev1.Pod) { pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A"}, {Name: "A"}} },
		"repeated port": func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80}, {ContainerPort: 80}}
		},
		"nameless pull secret": func(pod *corev1.Pod) { pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{}} },
	}
	eachStrategy(t, func(t *testing.T, f *fixture, options condition.Options) {
		for name, edit := range edits {
			t.Run(name, func(t *testing.T) {
				pod := f.createPod(t, edit)
				assert.Equal(t, pod.Spec, f.setTrue(t, options, pod, typeA).Spec)
			})
		}
	})
}

func TestPreconditionsStopAWrite(t *testing.T) {
	eachStrategy(t, func(t *testing.T, f *fixture, options condition.Options) {
		for _, tc := range []struct {
			name      string
			lock      bool
			meanwhile func(*testing.T, *corev1.Pod)
			is        func(error) bool
		}{
			{"replaced pod", false, f.replace, podadapter.IsPodReplaced},
			{"deleted pod", false, f.delete, podadapter.IsPodMissing},
			{"changed pod under lock", true, func(t *testing.T, pod *corev1.Pod) { f.setTrue(t, condition.Options{}, pod, typeB) }, apierrors.IsConflict},
		} {
			t.Run(tc.name, func(t *testing.T) {
				options.Lock = tc.lock
				pod := f.setTrue(t, options, f.createPod(t), typeA)
				tc.meanwhile(t, pod)

				_, err := f.writer(options).Set(f.Ctx, pod, corev1.PodCondition{Type: typeA, Status: corev1.ConditionFalse})
				assert.True(t, tc.is(err), "Set: %v", err)
				_, err = f.writer(options).Remove(f.Ctx, pod, typeA)
				assert.True(t, tc.is(err), "Remove: %v", err)
			})
		}
	})
}
