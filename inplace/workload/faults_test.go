package workload_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/internal/record"
)

func label(value string) edit { return func(t *corev1.PodTemplateSpec) { t.Labels["tier"] = value } }

func TestAWebhookThatRewritesImagesRestartsNoPodThatServes(t *testing.T) {
	for name, change := range map[string]edit{"a label": label("gold"), "a resize": cpu("20m")} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Admit(func(a fake.Admission) error {
				a.Pod.Spec.Containers[0].Image = "mirror/" + strings.TrimPrefix(a.Pod.Spec.Containers[0].Image, "mirror/")
				return nil
			})
			r.edit(change)
			r.rounds(5)
			assert.Equal(t, []any{inplace.Stalled, workload.ReasonImageRewritten}, []any{r.result.Phase, r.result.Reason})
			require.Empty(t, r.stops)

			r.options.Evict = true
			r.until(inplace.Done, "")
			assert.Equal(t, []string{"db-2 deleted", "db-1 deleted", "db-0 deleted"}, r.stops)
			assert.Equal(t, 2, r.fewest)
		})
	}
}

func TestThereAndBackIsNotDoneWhileThePodCacheLags(t *testing.T) {
	for name, c := range map[string]struct {
		edit    edit
		restart bool
	}{"a drain": {edit: image("db:v2")}, "a drain and a restart": {image("db:v2"), true}, "a label": {edit: label("gold")}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cache.pods, _ = r.Snapshot()
			first := r.template.DeepCopy()
			r.edit(c.edit)
			r.rounds(1)
			if c.restart {
				r.restart()
			}
			r.edit(func(t *corev1.PodTemplateSpec) { *t = *first })
			r.rounds(3)
			assert.Equal(t, "pod db-2: Waiting (Pending): the cache is behind", r.result.String())
			r.cache.pods = nil
			r.until(inplace.Done, "")
			assert.Len(t, r.ready(), 3)
			assert.NotContains(t, r.pod("db-2").Labels, "tier")
		})
	}
}

func TestADrainedPodServesAgainAtTheDeadlineIfItsPatchKeepsFailing(t *testing.T) {
	for _, failure := range []error{apierrors.NewTooManyRequests("slow down", 0), apierrors.NewTimeoutError("too slow", 0)} {
		r := newRig(t)
		r.options.Target.Deadline, r.mayFail = 40*time.Second, true
		mend := r.Intercept(func(request fake.Request) error {
			if request.Verb == "patch" && request.Resource == "pods" && request.Subresource == "" {
				return failure
			}
			return nil
		})
		r.edit(image("db:v2"))
		r.rounds(39)
		require.Len(t, r.ready(), 2)
		for r.rounds(6); r.Clock.Since(r.set.GetCreationTimestamp().Time) < 3*time.Minute; r.rounds(1) {
			require.Len(t, r.ready(), 3)
			require.Equal(t, inplace.Stalled, r.result.Phase)
		}
		assert.Contains(t, r.result.Message, failure.Error())
		mend()
		r.until(inplace.Done, "")
	}
}

func TestAnotherOwnersCorruptRecordIsAnErrorAndCostsNoWrite(t *testing.T) {
	for name, change := range map[string]edit{"in place": image("db:v2"), "by new pods": restartedAt} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.options.Evict, r.mayFail = true, true
			r.guard(atMost(1))
			r.patch(r.pod("db-2"), `{"metadata":{"annotations":{"`+record.KeysOf("mesh").Progress+`":"{"}}}`)
			r.edit(change)
			r.TakeRequests()
			r.rounds(10)
			require.NotEmpty(t, r.errs)
			assert.ErrorContains(t, r.errs[0], record.KeysOf("mesh").Progress)
			for _, request := range r.TakeRequests() {
				assert.False(t, request.IsWrite() && !request.Kubelet && strings.HasPrefix(request.Resource, "pod"), "%+v", request)
			}
		})
	}
}

func TestOneFailedRequestIsAnErrorAndNoStall(t *testing.T) {
	for failing, struck := 1, true; struck; failing++ {
		r := newRig(t)
		r.guard(atMost(1))
		r.options.Partition, r.mayFail = 2, true
		r.edit(image("db:v2"))
		sent := 0
		for range 12 {
			r.sync()
			stop := r.Intercept(func(fake.Request) error {
				if sent++; sent == failing {
					return errors.New("not now")
				}
				return nil
			})
			r.reconcile()
			stop()
			require.NotEqual(t, inplace.Stalled, r.result.Phase, "request %d: %v", failing, r.result)
		}
		if struck = sent >= failing; struck {
			require.Len(t, r.errs, 1, "request %d", failing)
			assert.ErrorContains(t, r.errs[0], "not now")
		}
		require.Greater(t, sent, 5)
		assert.Equal(t, inplace.Done, r.result.Phase)
	}
}

func TestAContextThatEndsLeavesThePhaseAsItWas(t *testing.T) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for phase, change := range map[inplace.Phase]edit{inplace.Done: label("gold"), inplace.Waiting: image("db:deaf"), inplace.Stalled: image("db:typo")} {
		r := newRig(t)
		r.edit(change)
		r.rounds(15)
		require.Equal(t, phase, r.result.Phase)
		result, err := r.roller.Reconcile(ended, r.set, r.options)
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, phase, result.Phase)
	}
}

func TestARequestThatKeepsFailingStallsAtTheDeadline(t *testing.T) {
	r := newRig(t)
	r.options.Target.Deadline, r.mayFail = 10*time.Second, true
	allow := r.Intercept(func(request fake.Request) error {
		if request.Verb == "patch" && request.Name == "db-2" {
			return errors.New("not now")
		}
		return nil
	})
	r.edit(cpu("20m"))
	r.rounds(11)
	assert.Equal(t, []any{inplace.Stalled, workload.ReasonError, "db-2", 0}, []any{r.result.Phase, r.result.Reason, r.result.Pod, r.result.Updated})
	allow()
	r.until(inplace.Done, "")
}

func TestEachNodeIsReadOnceAndOnlyAfterTheGatesOfNewPodsAreOpen(t *testing.T) {
	memory := func(limit string) edit {
		return func(t *corev1.PodTemplateSpec) {
			t.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)}
		}
	}
	r := newRig(t, memory("64Mi"))
	r.stateful().Spec.Replicas = ptr.To[int32](4)
	r.edit(memory("32Mi"))
	r.TakeRequests()
	r.until(inplace.Done, "")
	var order []string
	for _, request := range r.TakeRequests() {
		if !request.Kubelet && (request.Resource == "nodes" || request.Name == "db-3" && request.Subresource == "status") {
			order = append(order, request.Verb+" "+request.Name)
		}
	}
	assert.Equal(t, []string{"patch db-3", "get fake-node"}, order)
}
