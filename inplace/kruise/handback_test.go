package kruise_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
)

func TestHandBackWaitsForTheUpdateAndLeavesNoRecord(t *testing.T) {
	f := newFixture(t, true)
	// The pod is never taken over, so Kruise's old record is still there.
	f.begin(imageOfA, annotation(stampKey+".sidecars", "theirs"))
	target := newTarget(t, "web-3", inplace.TargetOptions{}, image(0, "a:3")).Vouched()
	_, err := kruise.HandBack(f.reconcile(target).Pod)
	require.ErrorIs(t, err, kruise.ErrUnsettled)

	f.finish(target)
	write, err := kruise.HandBack(f.pod())
	require.NoError(t, err)
	pod, err := write.Send(f.Ctx, f.Adapter, f.pod())
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"config": "1", stampKey + ".sidecars": "theirs"}, pod.Annotations)
	assert.Equal(t, "web-3", pod.Labels[revisionKey])

	write, err = kruise.HandBack(pod)
	require.NoError(t, err)
	assert.Nil(t, write)
}

func TestHandBackNamesWhatIsWrong(t *testing.T) {
	stamped := annotation(stampKey, "{}")
	tests := map[string]struct {
		pod  *corev1.Pod
		want string
	}{
		"no pod":               {nil, "the pod is nil"},
		"our record corrupt":   {readPod(annotation(progressKey, "x")), progressKey},
		"Kruise's corrupt":     {readPod(stamped, annotation(stateKey, "x")), stateKey},
		"Kruise has work left": {readPod(stamped, annotation(stateKey, `{"nextContainerImages":{"a":"a:2"}}`)), "under way"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			_, err := kruise.HandBack(tt.pod)
			require.ErrorContains(t, err, tt.want)
		})
	}
}

func TestAWriteDoesNotLandAfterKruiseHasMovedOn(t *testing.T) {
	f := newFixture(t, true)
	stale := f.pod()
	inGrace(`"containerImages":{"a":"a:2"}`)(f)
	write, err := kruise.TakeOver(stale, newTarget(t, "web-1", inplace.TargetOptions{}), f.Clock.Now())
	require.NoError(t, err)
	_, err = write.Send(f.Ctx, f.Adapter, stale)
	assert.True(t, apierrors.IsConflict(err), err)
}
