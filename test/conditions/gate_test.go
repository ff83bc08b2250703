package conditions

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/podadapter"
)

func withGate(pod *corev1.Pod) {
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: typeA}}
}

func holdersOf(t *testing.T, pod *corev1.Pod) []condition.Holder {
	t.Helper()
	holders, err := condition.Holders(pod, typeA)
	require.NoError(t, err)
	return holders
}

func TestEightHoldersLoseNoneAndTheGateIsNeverOpenWhileHeld(t *testing.T) {
	const holders, rounds = 8, 50
	f := newFixture(t)
	writer, requests, conflicts := f.countingWriter(condition.Options{})
	created := f.createPod(t, withGate)
	changes, err := f.Pods.Watch(f.Ctx, metav1.SingleObject(created.ObjectMeta))
	require.NoError(t, err)
	defer changes.Stop()

	// A move is what a holder did to make one version of the pod.
	type move struct {
		holder condition.Holder
		holds  bool
	}
	var moves sync.Map
	var wg, firstHolds sync.WaitGroup
	firstHolds.Add(holders)
	for i := range holders {
		wg.Add(1)
		go func() {
			defer wg.Done()
			pod, holder := created, condition.Holder{UserAgent: "test", Key: fmt.Sprint(i)}
			for n := range 2 * rounds {
				write, holds := writer.Release, n%2 == 0
				if holds {
					write = writer.Hold
				}
				var err error
				if pod, err = write(f.Ctx, pod, typeA, holder); n == 0 {
					// However they are scheduled, all hold it together once.
					firstHolds.Done()
					firstHolds.Wait()
				}
				if !assert.NoError(t, err) {
					return
				}
				_, repeated := moves.LoadOrStore(pod.ResourceVersion, move{holder, holds})
				assert.False(t, repeated, "a write changed nothing")
			}
		}()
	}
	// The server drops a watcher that does not keep up, so the versions are judged afterwards.
	versions := make(chan *corev1.Pod, 2*holders*rounds)
	go func() {
		defer close(versions)
		for event := range changes.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				versions <- pod
			}
		}
	}()
	wg.Wait()
	require.False(t, t.Failed())

	// held follows from the calls alone, and not from what the pod lists.
	var held []condition.Holder
	most := 0
	for range 2 * holders * rounds {
		pod := <-versions
		require.NotNil(t, pod, "the watch ended")
		made, ok := moves.Load(pod.ResourceVersion)
		require.True(t, ok, "no holder made version %s", pod.ResourceVersion)
		if m := made.(move); m.holds {
			held = append(held, m.holder)
		} else {
			held = slices.DeleteFunc(held, func(h condition.Holder) bool { return h == m.holder })
		}
		require.ElementsMatch(t, held, holdersOf(t, pod))
		require.Equal(t, len(held) == 0, condition.IsTrue(pod, typeA))
		most = max(most, len(held))
	}
	assert.True(t, condition.IsTrue(f.Read(created), typeA))
	assert.Equal(t, holders, most)
	assert.Equal(t, 2*holders*rounds+2*conflicts.Load(), requests.Load())
	t.Logf("%d writes took %d requests, with %d conflicts", 2*holders*rounds, requests.Load(), conflicts.Load())
}

func TestAStalePodMisleadsNeitherHoldNorRelease(t *testing.T) {
	a, b := condition.Holder{UserAgent: "a"}, condition.Holder{UserAgent: "b"}
	eachStrategy(t, func(t *testing.T, f *fixture, options condition.Options) {
		writer, requests, _ := f.countingWriter(options)
		must := func(pod *corev1.Pod, err error) *corev1.Pod {
			t.Helper()
			require.NoError(t, err)
			return pod
		}
		unheld := f.createPod(t, withGate)
		heldByA := must(writer.Hold(f.Ctx, unheld, typeA, a))
		assert.EqualValues(t, 1, requests.Load())
		assert.Equal(t, heldByA.ResourceVersion, must(writer.Hold(f.Ctx, heldByA, typeA, a)).ResourceVersion, "holding again changed the pod")

		assert.Equal(t, []condition.Holder{a}, holdersOf(t, must(writer.Release(f.Ctx, unheld, typeA, b))))
		assert.True(t, condition.IsTrue(must(writer.Release(f.Ctx, unheld, typeA, a)), typeA))
		assert.Equal(t, []condition.Holder{a}, holdersOf(t, must(writer.Hold(f.Ctx, heldByA, typeA, a))))

		options.Lock = true
		_, err := f.writer(options).Release(f.Ctx, heldByA, typeA, a)
		assert.True(t, apierrors.IsConflict(err), "under Lock: %v", err)

		last := f.Read(unheld)
		f.replace(t, last)
		_, err = writer.Hold(f.Ctx, last, typeA, b)
		assert.True(t, podadapter.IsPodReplaced(err), "Hold: %v", err)
		_, err = writer.Release(f.Ctx, last, typeA, a)
		assert.True(t, podadapter.IsPodReplaced(err), "Release: %v", err)
		assert.Empty(t, f.Read(last).Status.Conditions)
	})
}
