package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestARestartNamesTheRunningContentAnew(t *testing.T) {
	const d = "@sha256:abc"
	for _, c := range []struct{ name, runtime, image, imageID, want string }{
		{"first", "containerd", "app:1", "docker.io/library/app" + d, "app:1" + d},
		{"second", "containerd", "app:1" + d, "docker.io/library/app" + d, "app:1-restart-2" + d},
		{"tenth", "containerd", "app:1-restart-9" + d, "a.test/app" + d, "app:1-restart-10" + d},
		{"as the first release left it", "containerd", "app" + d, "docker.io/library/app" + d, "app:1-restart-2" + d},
		{"longest tag", "containerd", "app:" + strings.Repeat("x", 128) + d, "", "app:" + strings.Repeat("x", 100) + "-restart-2" + d},
		{"same content from another registry", "containerd", "app:1", "a.test/app" + d, ""},
		{"side-loaded", "containerd", "app:1", "sha256:abc", ""},
		{"bare hex", "cri-o", "app:1", strings.Repeat("0a", 32), ""},
		{"short name", "cri-o", "ubi9:1", "registry.test/ubi9" + d, "ubi9:1" + d},
		{"short name with a path", "cri-o", "team/app:1", "registry.test/team/app" + d, "team/app:1" + d},
		{"short name of another repository", "cri-o", "app:1", "registry.test/myapp" + d, ""},
		{"full name under a mirror's path", "cri-o", "b.test/app:1", "a.test/b.test/app" + d, ""},
	} {
		got := withDigest(c.image, &corev1.ContainerStatus{ContainerID: c.runtime + "://1", ImageID: c.imageID}, "app:1")
		assert.Equal(t, c.want, got, c.name)
	}
}

func TestAnImageStaysItsTemplatesThroughRestarts(t *testing.T) {
	status := &corev1.ContainerStatus{ImageID: "host:5000/app@sha256:abc"}
	for _, template := range []string{"host:5000/app", "host:5000/app:1", "host:5000/app@sha256:abc", "host:5000/app:1@sha256:abc"} {
		image, seen := template, []string{template}
		for range 5 {
			image = withDigest(image, status, template)
			assert.NotContains(t, seen, image)
			seen = append(seen, image)
			assert.True(t, isPinned(image, template), "%s for %s", image, template)
			assert.False(t, isPinned(image, "host:5000/app:2"), image)
			assert.False(t, isPinned(image, "host:5000/app:1@sha256:def"), image)
		}
	}
}
