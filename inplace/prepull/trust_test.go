package prepull_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
)

func rewrite(image string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = image }
}

func TestALookalikeIsNotTrusted(t *testing.T) {
	tests := map[string]struct {
		edit func(*corev1.Pod)
		// ours says that it is a pulling pod of the workload's all the same, and so is deleted.
		ours bool
	}{
		"it has no owner":    {edit: func(pod *corev1.Pod) { pod.OwnerReferences = nil }},
		"a workload owns it": {edit: func(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "ReplicationController" }},
		"it is elsewhere":    {edit: func(pod *corev1.Pod) { pod.Spec.NodeName = "other" }},
		"it runs its image":  {edit: func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = nil }},
		"it runs a command":  {edit: func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = []string{"sleep"} }},
		"it has another tag": {edit: rewrite("app:1"), ours: true},
		"it lacks a secret":  {edit: func(pod *corev1.Pod) { pod.Spec.ImagePullSecrets = nil }, ours: true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nil)
			pod := f.workload("a", secrets("x"))
			f.pull(pod, "app:typo")
			lookalike := f.only()
			f.release(pod)
			lookalike.UID, lookalike.ResourceVersion = "", ""
			tt.edit(lookalike)
			lookalike, err := f.pods.Create(f.Ctx, lookalike, metav1.CreateOptions{})
			require.NoError(t, err)
			lookalike.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: lookalike.Spec.Containers[0].Name, ImageID: "sha256:1"}}
			_, err = f.pods.UpdateStatus(f.Ctx, lookalike, metav1.UpdateOptions{})
			require.NoError(t, err)

			assert.Equal(t, inplace.Waiting, f.pull(pod, "app:typo").Phase)
			f.Settle()
			assert.Equal(t, inplace.Stalled, f.pull(pod, "app:typo").Phase)
			f.release(pod)
			if tt.ours {
				assert.Empty(t, f.pulling())
			} else {
				assert.Equal(t, lookalike.UID, f.only().UID)
			}
		})
	}
}

func TestWhatAdmissionDoesIsTolerated(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	tests := map[string]struct {
		image     string
		edit      func(*corev1.Pod)
		sameImage func(pod, wanted string) bool
	}{
		"a mirror":             {image: "hub/app:2", edit: rewrite("mirror.test/hub/app:2")},
		"a mirror of a digest": {image: "app:2" + digest, edit: rewrite("mirror.test/app" + digest)},
		"a pinned tag":         {image: "app:2", edit: rewrite("app" + digest)},
		"latest spelled out":   {image: "app", edit: rewrite("app:latest")},
		"the caller's rule":    {image: "app:2", edit: rewrite("cache:app-2"), sameImage: func(pod, _ string) bool { return pod == "cache:app-2" }},
		"one more secret":      {image: "app:2", edit: secrets("injected")},
		"a sidecar in front": {image: "app:2", edit: func(pod *corev1.Pod) {
			pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, corev1.Container{Name: "proxy", Image: "proxy:1"})
		}},
		"a wrapped command": {image: "app:2", edit: func(pod *corev1.Pod) {
			c := &pod.Spec.Containers[0]
			c.Command, c.Args = []string{"/wrapper"}, c.Command
		}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nil)
			f.use(prepull.Options{SameImage: tt.sameImage})
			f.admit(tt.edit)
			pod := f.workload("a")
			f.pull(pod, tt.image)
			f.Settle()
			assert.Equal(t, inplace.Done, f.pull(pod, tt.image).Phase)
			f.release(pod)
			assert.Empty(t, f.pulling())
		})
	}
}

func TestAPodThatAdmissionSpoilsIsRemovedWithAnError(t *testing.T) {
	for want, edit := range map[string]func(*corev1.Pod){
		"say so with Options.SameImage": rewrite("other:2"),
		"lacks the label":               func(pod *corev1.Pod) { pod.Labels = nil },
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, nil)
			f.admit(edit)
			_, err := f.puller.Pull(f.Ctx, f.workload("a"), map[string]string{"app": "app:2"}, nil)
			require.ErrorContains(t, err, want)
			assert.Empty(t, f.pulling())
		})
	}
}
