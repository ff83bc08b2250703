package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
)

// findRevisions leaves update nil if the cache has no revision of the set.
func (s *set) findRevisions(ctx context.Context) error {
	var list appsv1.ControllerRevisionList
	err := s.cache.List(ctx, &list, client.InNamespace(s.GetNamespace()), client.MatchingLabelsSelector{Selector: s.selector}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return fmt.Errorf("listing the set's revisions: %w", err)
	}
	s.revisions = make(map[string]*appsv1.ControllerRevision, len(list.Items))
	for i := range list.Items {
		if revision := &list.Items[i]; metav1.IsControlledBy(revision, s.Object) {
			label := s.labelOf(revision)
			s.revisions[label], s.revisions[markOf(label)] = revision, revision
			if s.update == nil || revision.Revision > s.update.Revision {
				s.update = revision
			}
		}
	}
	// The set and its revisions have a cache each. After an undo, the newest revision in a stale one
	// is the very one that is being undone.
	switch {
	case s.stateful != nil && s.revisions[s.stateful.Status.UpdateRevision] != nil:
		s.update = s.revisions[s.stateful.Status.UpdateRevision]
	case s.behind == "" && (s.stateful != nil || s.update == nil || !s.hasTemplate(s.update)):
		s.behind = "the revision of the set's template has not been seen yet"
	}
	return nil
}

// hasTemplate is for a DaemonSet, whose status names no revision.
func (s *set) hasTemplate(revision *appsv1.ControllerRevision) bool {
	var stored appsv1.DaemonSet
	return json.Unmarshal(revision.Data.Raw, &stored) == nil && equality.Semantic.DeepEqual(&stored.Spec.Template, s.template)
}

// labelOf is the value by which the set's controller counts a pod as being of the revision.
func (s *set) labelOf(revision *appsv1.ControllerRevision) string {
	if s.stateful != nil {
		return revision.Name
	}
	return revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
}

func (s *set) targetOf(revision *appsv1.ControllerRevision) (*inplace.Target, error) {
	if revision == nil {
		return nil, errors.New("it is not found, so nothing says what the pod was made from; if that lasts, delete the pod")
	}
	if s.labelsLate {
		return s.targets.ForRevision(revision, s.options.Target)
	}
	return s.labelled(revision, s.labelOf(revision))
}

// labelled returns a target that writes the revision label along with the update.
func (s *set) labelled(revision *appsv1.ControllerRevision, label string) (*inplace.Target, error) {
	options := s.options.Target
	options.Labels = labels.Merge(options.Labels, labels.Set{appsv1.ControllerRevisionHashLabelKey: label})
	return s.targets.ForRevision(revision, options)
}

// lateLabel is [goal.label].
func (s *set) lateLabel(revision *appsv1.ControllerRevision) string {
	if !s.labelsLate || revision == nil {
		return ""
	}
	return s.labelOf(revision)
}

// finish advances a StatefulSet's currentRevision. Its controller does that only under RollingUpdate,
// but keeps the value that it finds.
func (s *set) finish(ctx context.Context) error {
	if s.stateful == nil || s.rolling || s.stateful.Status.CurrentRevision == s.update.Name {
		return nil
	}
	finished := s.stateful.DeepCopy()
	finished.Status.CurrentRevision = s.update.Name
	err := s.cache.Status().Patch(ctx, finished, client.MergeFromWithOptions(s.stateful, client.MergeFromWithOptimisticLock{}))
	// After a conflict, the set's next version brings another call.
	if client.IgnoreNotFound(err) == nil || apierrors.IsConflict(err) {
		return nil
	}
	return fmt.Errorf("advancing currentRevision: %w", err)
}
