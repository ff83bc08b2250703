package plans

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// From 1.36 the server holds a resize against the pod's node. These nodes have no kubelet, and declare no feature.
func TestEachRefusalForTheNodesSakeGetsItsVerdict(t *testing.T) {
	r := rig.New(t)
	if r.Minor < 36 {
		t.Skip("before 1.36 the server does not look at the node")
	}
	cpu := func(amount string) corev1.ResourceList { return corev1.ResourceList{"cpu": resource.MustParse(amount)} }
	for _, os := range []string{"linux", "windows"} {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: r.Namespace + "-" + os, Labels: map[string]string{corev1.LabelOSStable: os}},
			Status:     corev1.NodeStatus{Capacity: cpu("2"), Allocatable: cpu("2")},
		}
		require.NoError(t, r.Client.Create(r.Ctx, node))
		t.Cleanup(func() { assert.NoError(t, r.Client.Delete(context.Background(), node)) })
	}
	try := func(name, node, initCPU, appCPU string) func() (inplace.Result, error) {
		template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			NodeName:       r.Namespace + "-" + node,
			InitContainers: []corev1.Container{{Name: "init", Image: "app", Resources: corev1.ResourceRequirements{Requests: cpu("1")}}},
			Containers:     []corev1.Container{{Name: "app", Image: "app", Resources: corev1.ResourceRequirements{Requests: cpu("1")}}},
		}}
		pod := r.Create(name, template.DeepCopy(), false)
		template.Spec.InitContainers[0].Resources.Requests, template.Spec.Containers[0].Resources.Requests = cpu(initCPU), cpu(appCPU)
		target := r.Target(template, inplace.TargetOptions{})
		return func() (inplace.Result, error) { return r.Updater.Reconcile(r.Ctx, r.Read(pod), target) }
	}

	for _, c := range []struct{ name, node, initCPU, appCPU, want string }{
		{"too-large", "linux", "1", "3", `^NeedsRecreate \(ResizeInfeasible\).*cpu, requested: 3000`},
		{"windows", "windows", "1", "2", `^NeedsRecreate \(ResizeInfeasible\).*only supported on linux`},
		{"no-feature", "linux", "2", "1", `^NeedsRecreate \(RefusedInPlace\).*requires features`},
	} {
		reconcile := try(c.name, c.node, c.initCPU, c.appCPU)
		var result inplace.Result
		// Admission reads nodes from a cache, and fails until that has them.
		r.Eventually("a verdict", func() bool {
			var err error
			result, err = reconcile()
			return err == nil
		})
		assert.Regexp(t, c.want, result.String())
	}

	result, err := try("unknown", "unknown", "1", "2")()
	require.ErrorContains(t, err, "not found")
	assert.NotEqual(t, inplace.NeedsRecreate, result.Phase, fmt.Sprint(err))
}
