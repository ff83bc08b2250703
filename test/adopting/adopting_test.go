package adopting_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
)

func sized(tag, cpu string) *corev1.PodTemplateSpec {
	t := template(tag)
	t.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse(cpu)}
	return t
}

func TestPlanThenCommitUpdatesAnImageAndASizeTogether(t *testing.T) {
	t.Parallel()
	f := start(t, sized("v1", "200m"), false)
	if !f.HasResize(t) {
		t.Skip("the server has no pods/resize")
	}
	var writes []string
	f.until(func(pod *corev1.Pod) bool {
		// Nothing is carried from one pass to the next.
		step, err := inplace.NextStep(pod, f.Target(sized("v2", "300m"), inplace.TargetOptions{}).Vouched(), f.Capabilities, time.Now())
		require.NoError(t, err)
		if step.Write == nil {
			return step.Phase == inplace.Done
		}
		if len(writes) == 0 {
			require.Equal(t, []string{"a"}, step.Plan.Restarts, "the restart is known before the first write")
		}
		preview, err := step.Write.Preview(pod)
		require.NoError(t, err)
		answer, err := step.Write.Send(f.Ctx, f.Adapter, pod)
		if !apierrors.IsConflict(err) {
			require.NoError(t, err)
			assert.Equal(t, answer.Spec, preview.Spec)
			assert.Equal(t, answer.Annotations, preview.Annotations)
			writes = append(writes, "pods/"+step.Write.Subresource)
		}
		return false
	})
	assert.Equal(t, []string{"pods/", "pods/resize", "pods/", "pods/"}, writes)
	f.runs("v2×1", "v1×0")
	size := f.pod().Status.ContainerStatuses[0].Resources
	assert.Equal(t, []string{"300m", "300m"}, []string{size.Requests.Cpu().String(), size.Limits.Cpu().String()})
}

func TestAPodWithNoStampAndNoGateIsAdoptedWithoutARestart(t *testing.T) {
	t.Parallel()
	f := start(t, template("v1"), false)
	current := f.Target(template("v1"), inplace.TargetOptions{})
	_, err := f.Updater.Reconcile(f.Ctx, f.pod(), current)
	require.ErrorIs(t, err, inplace.ErrNoBaseline)

	f.send(func(pod *corev1.Pod) (*inplace.Write, error) { return inplace.Adopt(pod, current) })
	result := f.reconcile(f.pod(), current)
	assert.Equal(t, inplace.UpToDate, result.Plan.Verdict)
	assert.Equal(t, f.first.Spec, result.Pod.Spec)
	f.runs("v1×0", "v1×0")

	// The count of 1 also shows that no restart came late.
	next := f.Target(template("v2"), inplace.TargetOptions{})
	f.until(func(pod *corev1.Pod) bool { return f.reconcile(pod, next).Phase == inplace.Done })
	f.runs("v2×1", "v1×0")
}

func TestTwoOwnersShareAPodAndItsGate(t *testing.T) {
	t.Parallel()
	f := start(t, template("v1"), true)
	injected := template("v3")
	injected.Spec.Containers[0].Name = "injected"
	targets := []*inplace.Target{
		f.Target(template("v2"), inplace.TargetOptions{}).Vouched(),
		// The longer wait keeps this owner's drain going after the other has finished.
		f.Target(injected, inplace.TargetOptions{Owner: "sidecars", GracePeriod: 8 * time.Second}).Vouched(),
	}
	closed, closings := false, 0
	f.until(func(pod *corev1.Pod) bool {
		done := true
		for _, target := range targets {
			result := f.reconcile(pod, target)
			pod, done = result.Pod, done && result.Phase == inplace.Done
			was := closed
			if closed = !condition.IsTrue(pod, inplace.DefaultGate); closed && !was {
				closings++
			}
		}
		return done
	})
	assert.Equal(t, 1, closings, "the gate opened while one of them needed it closed")
	f.runs("v2×1", "v3×1")
}
