package kruise

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// ErrUnsettled means that a pod has an update under way. Reconcile it until it is done.
var ErrUnsettled = errors.New("an update is under way")

// HandBack returns the write that leaves a settled pod to Kruise: it removes the workload's stamp
// and progress record, and any old record of Kruise's that could make it wait. It is nil for a
// pod that has neither of ours, or has ended. The records of an [inplace.TargetOptions.Owner] stay.
//
// Kruise goes by the pod's revision label, so keep that current with [inplace.TargetOptions.Labels].
func HandBack(pod *corev1.Pod) (*inplace.Write, error) {
	if pod == nil {
		return nil, target.ErrNilPod
	}
	keys, patch := record.KeysOf(""), annotationPatch{}
	if patch.remove(pod, keys.Stamp, keys.Progress); len(patch) == 0 || podview.HasEnded(pod) {
		return nil, nil
	}
	progress, ourErr := record.Read(pod.Annotations, keys.Progress)
	theirs, theirErr := readRecords(pod)
	err := errors.Join(ourErr, theirErr)
	if err == nil && (progress.Open() || theirs.pending()) {
		err = ErrUnsettled
	}
	if err != nil {
		return nil, fmt.Errorf("handing back pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	patch = withoutKruise(pod)
	patch.remove(pod, keys.Stamp, keys.Progress)
	return patch.write(pod)
}
