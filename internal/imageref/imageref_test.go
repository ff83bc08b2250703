package imageref_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/imageref"
)

func TestNamesComeApart(t *testing.T) {
	for name, want := range map[string]imageref.Ref{
		"host:5000/app":                  {Repository: "host:5000/app"},
		"host:5000/app:1@sha256:a":       {Repository: "host:5000/app", Tag: "1", Digest: "sha256:a"},
		strings.Repeat("0a", 32):         {Digest: "sha256:" + strings.Repeat("0a", 32)},
		"sha256:a":                       {Digest: "sha256:a"},
		"docker-pullable://app@sha256:a": {Repository: "app", Digest: "sha256:a"},
	} {
		assert.Equal(t, want, imageref.Parse(name))
	}
}

func TestImpliedPartsDoNotMakeAnotherName(t *testing.T) {
	assert.True(t, imageref.Same("nginx", "docker.io/library/nginx:latest"))
	assert.True(t, imageref.Same("app:1@sha256:a", "app@sha256:a"))
	assert.False(t, imageref.Same("app:1", "app:2"))
	assert.False(t, imageref.Same("app:1", "mirror.test/app:1"))
	assert.False(t, imageref.Same("app", "app@sha256:a"))
}

func TestOnlyLatestIsAlwaysPulled(t *testing.T) {
	for name, want := range map[string]corev1.PullPolicy{
		"host:5000/app": "Always", "app:latest@sha256:a": "Always", "app:1": "IfNotPresent", "app@sha256:a": "IfNotPresent",
	} {
		assert.Equal(t, want, imageref.DefaultPullPolicy(name), name)
	}
}
