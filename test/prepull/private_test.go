package prepull_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/node"
)

// From 1.35 a kubelet lets a pod use an image that it has only if that pod could have pulled it.
func TestAPrivateImageIsPulledAheadWithThePodsOwnSecret(t *testing.T) {
	t.Parallel()
	f, registry := newFixture(t), node.NewRegistry(t)
	image := registry.Tag("private", "v2")
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "login"},
		Type:       corev1.SecretTypeDockerConfigJson, StringData: map[string]string{corev1.DockerConfigJsonKey: registry.Lock()},
	}
	require.NoError(t, f.Client.Create(f.Ctx, secret))
	stranger, strangersTarget := f.start("stranger"), f.target(image, true)
	f.template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: secret.Name}}
	pod, target := f.start("web"), f.target(image, true)

	f.Eventually("the drain", func() bool { return f.Reconcile(pod, target).Reason == inplace.ReasonDraining })
	lookups := registry.Lookups()
	require.Positive(t, lookups)
	f.finish(pod, target)
	f.template.Spec.Containers[0].Image = image
	again := f.Target(f.template, inplace.TargetOptions{Restart: inplace.Restart{ID: "1", Containers: []string{"app"}}})
	require.Equal(t, inplace.Done, f.Update(pod, again).Phase)
	assert.EqualValues(t, 2, f.Read(pod).Status.ContainerStatuses[0].RestartCount)
	assert.Equal(t, lookups, registry.Lookups(), "a restart asked the registry")

	if f.Minor < 35 {
		f.finish(stranger, strangersTarget)
	} else {
		f.stalls(stranger, strangersTarget, inplace.ReasonImagePullFailed, "authorization failed")
	}
}

func TestAnImageVolumeThatIsGoneLeavesThePodServing(t *testing.T) {
	t.Parallel()
	f, registry := newFixture(t), node.NewRegistry(t)
	volume := `volumes: [{name: model, image: {reference: "` + registry.Tag("model", "v3") + `", pullPolicy: Always}}]`
	if f.Minor < 35 || yaml.UnmarshalStrict([]byte(volume), &f.template.Spec) != nil {
		t.Skip("this needs Kubernetes 1.35, and Go types that have image volumes")
	}
	f.template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "model", MountPath: "/model"}}
	pod, target := f.start("web"), f.target(cluster.PullImage("v2"), true)
	registry.Untag("model")
	f.stalls(pod, target, inplace.ReasonImagePullFailed, "not found")
	registry.Tag("model", "v1")
	if f.Minor < 37 {
		// This kubelet has tried the pull for the pod itself meanwhile, and waits out that back-off.
		f.Eventually("the back-off", func() bool { return f.Reconcile(pod, target).Phase == inplace.Done })
	}
	f.finish(pod, target)
	assert.Equal(t, "v1", f.Exec(t, pod, "app", "cat", "/model/version"))
}
