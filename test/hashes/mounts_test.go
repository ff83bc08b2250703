package hashes

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

func TestAContainerSeesTheSameMountsInEitherOrder(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	outerFirst := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64),
		Containers: []corev1.Container{{Name: "a", Image: cluster.Image("v1"), VolumeMounts: []corev1.VolumeMount{
			{Name: "outer", MountPath: "/data"}, {Name: "inner", MountPath: "/data/inner"},
		}}},
		Volumes: []corev1.Volume{{Name: "outer"}, {Name: "inner", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{{Path: "name", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		}}}},
	}}
	innerFirst := outerFirst.DeepCopy()
	slices.Reverse(innerFirst.Spec.Volumes)
	slices.Reverse(innerFirst.Spec.Containers[0].VolumeMounts)

	for name, templates := range map[string][2]*corev1.PodTemplateSpec{"outer": {outerFirst, innerFirst}, "inner": {innerFirst, outerFirst}} {
		pod := r.Start(name, templates[0], false)
		require.Equal(t, name, r.Exec(t, pod, "a", "cat", "/data/inner/name"))
		other := r.Target(templates[1], inplace.TargetOptions{})
		require.Equal(t, inplace.UpToDate, r.Reconcile(pod, other).Plan.Verdict)

		// As the first release stamped it, with what this server's admission has added since.
		stamp, err := record.ReadStamp("", pod.Annotations[record.KeysOf("").Stamp])
		require.NoError(t, err)
		fixed, err := canon.Of(templates[0])
		require.NoError(t, err)
		stamp.Fingerprint = fixed.Fingerprint(canon.Ordered)
		pod.Annotations[record.KeysOf("").Stamp] = stamp.Encode().Text
		plan, err := r.Updater.Plan(r.Ctx, pod, other)
		require.NoError(t, err)
		require.Equal(t, inplace.UpToDate, plan.Verdict)
	}
}
