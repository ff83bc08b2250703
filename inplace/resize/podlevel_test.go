package resize_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace/resize"
	"github.com/podupdate/podupdate/internal/newer"
)

func TestThePodItselfIsResizedWhereTheGoTypesShowIt(t *testing.T) {
	f := newFixture(t, fake.Options{Version: "1.36"}, func(spec *corev1.PodSpec) {
		require.NoError(t, json.Unmarshal([]byte(`{"resources":{"requests":{"cpu":"3","memory":"3Gi"},"limits":{"cpu":"4","memory":"4Gi"}}}`), spec))
		restartsForMemory(spec)
		spec.Containers[0].Resources = values("requests.cpu=1")
	})
	if !newer.ShowsPodResize() {
		result := f.expect(resize.Request{Pod: values("limits.cpu=6")}, "Refused (ResizeUnsupported)", 0)
		assert.Contains(t, result.Message, "k8s.io/api lacks")
		return
	}
	for want, request := range map[string]resize.Request{
		"above the limit 4":             {Pod: values("requests.cpu=5")},
		"below the 2 that the pod need": {Pod: values("requests.cpu=1")},
		"below the 4 that the pod need": ask("app", "requests.cpu=3"),
	} {
		_, sent, err := f.try(f.pod(), request)
		assert.ErrorIs(t, err, resize.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, sent, want)
	}

	request := resize.Request{Pod: values("limits.cpu=6")}
	_, sent, err := f.try(f.pod(), request)
	require.NoError(t, err)
	require.Len(t, sent, 1)
	assert.Contains(t, string(sent[0].Body), `"spec":{"resources":{"limits":{"cpu":"6"}}}`)
	f.expect(request, "InProgress", 0)
	f.settle(time.Minute)
	f.expect(request, "Done", 0)
	inForce := f.truth("app").LimitsInForce
	assert.Equal(t, "6", inForce.Cpu().String())

	// The container app has no memory limit of its own, so it restarts for the pod's.
	request = resize.Request{Pod: values("limits.memory=5Gi")}
	assert.Equal(t, []string{"app"}, f.expect(request, "Refused (Policy)", 0).Plan.Restarts)
	f.expect(restarting(request), "InProgress", 1)
	f.settle(time.Minute)
	f.expect(request, "Done", 0)
	assert.EqualValues(t, 1, f.truth("app").RestartCount)
}
