package inplace_test

import (
	"bytes"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func ExampleTargetCache() {
	var targets inplace.TargetCache // One for the whole controller.
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db:1"}}}}

	before, _ := targets.ForTemplate(template, inplace.TargetOptions{})
	template.Spec.Containers[0].Image = "db:2"
	after, _ := targets.ForTemplate(template, inplace.TargetOptions{})

	plan, _ := inplace.Compare(before, after, inplace.Cluster{})
	fmt.Println(plan.Verdict, plan.Restarts)
	// Output: InPlace [db]
}

// stamper returns a function that gives a target's new pod.
func stamper(t *testing.T) func(*inplace.Target, error) *corev1.Pod {
	return func(target *inplace.Target, err error) *corev1.Pod {
		t.Helper()
		assert.NoError(t, err)
		pod, err := target.Stamp(&corev1.Pod{})
		assert.NoError(t, err)
		return pod
	}
}

func TestTheCacheSeesEveryChangeMadeInPlace(t *testing.T) {
	var cache inplace.TargetCache
	typed, options, podOf := database(t), inplace.TargetOptions{Labels: map[string]string{"rev": "1"}}, stamper(t)
	last := &corev1.Pod{}
	for i, edit := range []func(){
		func() {},
		func() { typed.Spec.Containers[0].Image = "other" },
		func() { typed.Spec.Containers[0].Env[0].ValueFrom.FieldRef.FieldPath = "metadata.uid" },
		func() { typed.Spec.Containers[0].Resources.Limits["cpu"] = resource.MustParse("300m") },
		func() { typed.Spec.Volumes[2].EmptyDir.SizeLimit.Add(resource.MustParse("1Mi")) },
		func() { *typed.Spec.TerminationGracePeriodSeconds = 0 },
		func() { typed.Spec.TerminationGracePeriodSeconds = nil },
		func() { typed.Labels["app.kubernetes.io/version"] = "17" },
		func() { options.Labels["rev"] = "2" },
		func() { options.Labels["app.kubernetes.io/version"] = "17" },
		func() { options.Restart = inplace.Restart{ID: "1", Containers: list("metrics")} },
		func() { options.Owner = "sidecars" },
		func() { options.Gate = "mine" },
	} {
		edit()
		want, untouched := podOf(inplace.NewTarget(typed, options)), typed.DeepCopy()
		require.NotEqual(t, last, want, "edit %d changes nothing", i)
		decoded := &appsv1.ControllerRevision{Data: runtime.RawExtension{Object: &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Template: *typed.DeepCopy()}}}}
		for range 2 {
			require.Equal(t, want, podOf(cache.ForTemplate(typed, options)), "edit %d", i)
			require.Equal(t, want, podOf(cache.ForRevision(revisionOf(t, typed.DeepCopy()), options)), "edit %d", i)
			require.Equal(t, want, podOf(cache.ForRevision(decoded, options)), "edit %d", i)
		}
		require.Equal(t, untouched, typed)
		last = want
	}
}

func TestTheCacheGoesByBytesAndNotByIdentity(t *testing.T) {
	podOf, none := stamper(t), inplace.TargetOptions{}
	for _, cache := range []*inplace.TargetCache{{}, nil} {
		wrapped := revisionOf(t, template(t))
		wrapped.UID, wrapped.ResourceVersion = "same", "1"
		for _, image := range list("hub/app:1", "hub/app:7") {
			copy(wrapped.Data.Raw, bytes.ReplaceAll(wrapped.Data.Raw, []byte("hub/app:1"), []byte(image)))
			require.Contains(t, podOf(cache.ForRevision(wrapped, none)).Annotations[stampKey], `"a":"`+image)
		}
		_, err := cache.ForRevision(revision(string(templateJSON(t))), none)
		require.ErrorContains(t, err, "no spec.template")
		_, err = cache.ForRevision(nil, none)
		require.ErrorContains(t, err, "nil")
		_, err = cache.ForTemplate(nil, none)
		require.ErrorContains(t, err, "nil")
	}
}

func TestACachedTargetHasItsCallersFunctionsAndNoOnesBaseline(t *testing.T) {
	var cache inplace.TargetCache
	r := newRig(t, fake.Options{})
	r.base = list(a(`image: "mirror/app:1"`))
	r.create(r.newPod())
	for _, same := range []bool{true, false, true} {
		target, err := cache.ForTemplate(template(t), inplace.TargetOptions{SameImage: func(_, _ string) bool { return same }})
		require.NoError(t, err)
		_, err = r.updater.Plan(r.ctx, r.pod(), target)
		require.ErrorIs(t, err, inplace.ErrNoBaseline)
		plan, err := r.updater.Plan(r.ctx, r.pod(), target.Vouched())
		require.NoError(t, err)
		require.Equal(t, same, plan.Verdict == inplace.UpToDate)
		require.LessOrEqual(t, testing.AllocsPerRun(10, func() { _, _ = target.From(target).Vouched().Stamp(nil) }), 4.0)
	}
}

func TestTheCacheIsSafeToShare(t *testing.T) {
	cache, typed, podOf := inplace.CacheOfSize(2), database(t), stamper(t)
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Add(1)
		go func() {
			defer callers.Done()
			for i := range 50 {
				rev := fmt.Sprint((caller + i/10) % 3)
				assert.Equal(t, rev, podOf(cache.ForTemplate(typed, inplace.TargetOptions{Labels: map[string]string{"rev": rev}})).Labels["rev"])
			}
		}()
	}
	callers.Wait()
}
