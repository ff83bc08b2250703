package patch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/sequence"
	"github.com/podupdate/podupdate/internal/target"
)

// dropped returns the paths that a patch set and the server's answer does not reflect. Admission
// may rewrite a value, so one that changed at all counts as written. Resources and the caller's own
// labels have to match: they are compared with the pod again at each step.
func dropped(s *sequence.State, r *Request, answer *corev1.Pod) (paths []string) {
	sent, before, options := r.patch, s.Pod, &s.Target.Options
	for key := range sent.Metadata.Labels {
		_, callers := options.Labels[key]
		if podview.SameEntry(answer.Labels, before.Labels, key) || callers && !podview.SameEntry(answer.Labels, options.Labels, key) {
			paths = append(paths, podview.Labels.Path(key))
		}
	}
	for key := range sent.Metadata.Annotations {
		if podview.SameEntry(answer.Annotations, before.Annotations, key) {
			paths = append(paths, podview.Annotations.Path(key))
		}
	}
	spec := ptr.Deref(sent.Spec, specPatch{})
	if spec.Tolerations != nil && equality.Semantic.DeepEqual(answer.Spec.Tolerations, before.Spec.Tolerations) {
		paths = append(paths, podview.TolerationsPath)
	}
	if spec.ActiveDeadlineSeconds != 0 && ptr.Equal(answer.Spec.ActiveDeadlineSeconds, before.Spec.ActiveDeadlineSeconds) {
		paths = append(paths, podview.DeadlinePath)
	}
	for _, work := range r.sizes {
		paths = append(paths, droppedAmounts(work, answer)...)
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if work := s.Work.Container(c.Name); c.Image != "" && dropsImage(work, c.Image, answer, options) {
			paths = append(paths, work.ImagePath())
		}
	}
	slices.Sort(paths)
	return paths
}

func dropsImage(work *plan.ContainerWork, sent string, answer *corev1.Pod, options *target.Options) bool {
	got, found := podview.Find(&answer.Spec, work.Name)
	// Admission may give the new name the old one's spelling. That is no loss, unless the point was a restart.
	return !found || got.Image == work.Image && (work.ByDigest || !options.IsSameImage(got.Image, sent))
}

func droppedAmounts(work *plan.ContainerWork, answer *corev1.Pod) (paths []string) {
	got, found := podview.FindSized(answer, work.Name)
	for _, s := range work.ResizedSlots() {
		if !found || got.Amounts()[s] != work.To[s] {
			paths = append(paths, work.SlotPath(s))
		}
	}
	return paths
}
