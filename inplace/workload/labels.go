package workload

import (
	"context"
	"encoding/json"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/record"
)

// Kubernetes counts a pod as updated by its revision label alone, and deployment tools go by that count. So under
// RollingUpdate the label names a revision only while the containers have it. From the first write of an update
// until it is Done, the label is a mark that names none. That also keeps the count true after an undo, and has
// Kubernetes replace a half-updated pod if it takes the rollout over.

const markPrefix = "updating-"

// markOf keeps the hash of the revision that the pod is leaving.
func markOf(label string) string { return markPrefix + label[strings.LastIndex(label, "-")+1:] }

func revisionLabel(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

// readsLabel reports whether a container takes the revision label when it starts. It has to find the new one,
// so its pod gets the label with the update, while it is drained.
func (s *set) readsLabel() bool {
	marked, err := s.labelled(s.update, markPrefix)
	if err != nil {
		return false
	}
	final, _ := s.labelled(s.update, s.labelOf(s.update)) // It is the same template.
	plan, _ := inplace.Compare(marked, final, s.cluster)
	return len(plan.Changes) > 1
}

// markIfInPlace goes ahead of an update, and returns the pod's latest version.
func (p *pass) markIfInPlace(ctx context.Context, m *member) (*corev1.Pod, error) {
	if m.goal.label == "" || m.marked || m.urgency == arrived && m.goal.role == updating {
		return m.pod, nil
	}
	if plan, err := p.updater.Plan(ctx, m.pod, m.goal.target); err != nil || plan.Verdict != inplace.InPlace {
		return m.pod, err
	}
	return p.mark(ctx, m, m.pod)
}

// mark stamps the pod too, as Kubernetes may drop a revision that no label names.
func (p *pass) mark(ctx context.Context, m *member, pod *corev1.Pod) (*corev1.Pod, error) {
	if m.marked {
		return pod, nil
	}
	var annotations map[string]string
	if key := record.KeysOf(p.options.Owner).Stamp; pod.Annotations[key] == "" {
		stamped, err := m.goal.own.Stamp(pod)
		if err != nil {
			return nil, err
		}
		annotations = map[string]string{key: stamped.Annotations[key]}
	}
	pod, err := p.setLabel(ctx, pod, markOf(revisionLabel(pod)), annotations)
	m.marked = err == nil
	return pod, err
}

// unmark gives a pod that is Done its revision.
func (p *pass) unmark(ctx context.Context, m *member, result inplace.Result) (inplace.Result, error) {
	if m.goal.label == "" || result.Phase != inplace.Done || revisionLabel(result.Pod) == m.goal.label {
		return result, nil
	}
	m.marked = false
	pod, err := p.setLabel(ctx, result.Pod, m.goal.label, nil)
	if err == nil {
		result.Pod = pod
	}
	return result, err
}

// setLabel goes through the status, where no webhook can add a change of image to the write.
func (p *pass) setLabel(ctx context.Context, pod *corev1.Pod, label string, annotations map[string]string) (*corev1.Pod, error) {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		UID: pod.UID, ResourceVersion: pod.ResourceVersion, CreationTimestamp: pod.CreationTimestamp,
		Labels: map[string]string{appsv1.ControllerRevisionHashLabelKey: label}, Annotations: annotations,
	}})
	if err != nil {
		return nil, err
	}
	return p.adapter.PatchPodStatus(ctx, pod, client.RawPatch(types.MergePatchType, patch))
}
