package kruise

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/patch"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/podadapter"
)

const claimHashKey = "kruise.io/cloneset-volumeclaimtemplate-hash"

func labelOf(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

// names reports whether a label stands for a revision. It holds the name, or only the hash at its end.
func names(label string, revision *appsv1.ControllerRevision) bool {
	return revision != nil && label != "" && hashIn(label) == hashIn(revision.Name)
}

func revisionOf(pod *corev1.Pod, revisions []*appsv1.ControllerRevision) *appsv1.ControllerRevision {
	for _, revision := range revisions {
		if names(labelOf(pod), revision) {
			return revision
		}
	}
	return nil
}

func claimsDiffer(from, to *appsv1.ControllerRevision) bool {
	before, hadHash := from.Annotations[claimHashKey]
	after, hasHash := to.Annotations[claimHashKey]
	return hadHash && hasHash && before != after
}

// validate refuses marks that would make the next refresh undo the update.
func (m Marks) validate(to *appsv1.ControllerRevision) error {
	if label := m.Labels[appsv1.ControllerRevisionHashLabelKey]; to != nil && !names(label, to) {
		return fmt.Errorf("the marks have %s=%q, which does not name revision %s", appsv1.ControllerRevisionHashLabelKey, label, to.Name)
	}
	for _, entries := range []map[string]string{m.Labels, m.Annotations} {
		for key := range entries {
			if strings.HasPrefix(key, record.Prefix) {
				return fmt.Errorf("mark %s has the reserved prefix %s", key, record.Prefix)
			}
		}
	}
	return nil
}

// announce returns the write that starts an update. No pod may have the new label without a record
// that says that the rest is to come.
func announce(pod *corev1.Pod, marks Marks) (*inplace.Write, error) {
	keys := record.KeysOf("")
	stored, err := record.Read(pod.Annotations, keys.Progress)
	if err != nil {
		return nil, err
	}
	draft := stored.Edit()
	if !stored.Open() {
		draft.ForgetLastUpdate(pod)
	}
	draft.Announce(keys.Stamp)
	annotations := map[string]string{keys.Progress: draft.Encode()}
	maps.Copy(annotations, marks.Annotations)
	body, err := patch.Metadata(pod, marks.Labels, annotations)
	return &inplace.Write{Patch: body}, err
}

var errOtherRevision = errors.New("the pod's revision label has changed")

// sameRevision keeps an updater that reads a pod again from taking it back to the revision that an
// old view of it named.
type sameRevision struct {
	podadapter.AdapterWithPatch
	label string
}

func (s sameRevision) GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	pod, err := s.AdapterWithPatch.GetPod(ctx, namespace, name)
	if err == nil && labelOf(pod) != s.label {
		return nil, errOtherRevision
	}
	return pod, err
}
