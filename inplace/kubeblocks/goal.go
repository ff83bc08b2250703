package kubeblocks

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/quantity"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// A Goal is what a workload wants of one pod. The zero value asks for nothing.
type Goal struct {
	// Desired is the pod that would be created now, with the live pod's revision label.
	Desired *corev1.Pod
	// OldRevision says that the pod's revision hash is not the current one, so that it needs a new pod.
	OldRevision bool
	// ConfigRestart says that a changed configuration needs a new pod.
	ConfigRestart bool
}

// whyNewPod is empty unless something that the core library is not shown needs a new pod. A claim template that moves
// no revision does not: a pod may have lacked it for long, and a new one would lose the emptyDir that it replaces.
func (g Goal) whyNewPod() string {
	switch {
	case g.ConfigRestart:
		return "a configuration needs a restart"
	case g.OldRevision:
		return "its revision is not the current one"
	}
	return ""
}

// isUpgrade reports whether the upgrade policy applies, and not the update policy.
func (g Goal) isUpgrade(pod *corev1.Pod, options *inplace.TargetOptions) bool {
	if g.ConfigRestart || g.Desired == nil {
		return false
	}
	// Under the current revision, a container that only the pod has was injected.
	want, live := &g.Desired.Spec, &pod.Spec
	dropped := g.OldRevision && len(live.Containers)+len(live.InitContainers) > len(want.Containers)+len(want.InitContainers)
	return dropped || lacksImage(pod, g.Desired, options)
}

// podHas is a quick test that nothing of desired is left to write. Where it says no, a plan has the last word.
func podHas(pod, desired *corev1.Pod, options *inplace.TargetOptions) bool {
	return len(podview.GatesToOpen(pod, cmp.Or(options.Gate, inplace.DefaultGate))) == 0 &&
		target.PodHas(pod, &corev1.PodTemplateSpec{ObjectMeta: desired.ObjectMeta, Spec: desired.Spec}, &target.Options{
			SameImage: options.SameImage, Labels: options.Labels, IgnoreResources: options.IgnoreResources, IgnoreInitResources: options.IgnoreInitResources,
		})
}

// podLacks is the opposite quick test: that an image, a label, an annotation or a size is left to write.
func podLacks(pod, desired *corev1.Pod, options *inplace.TargetOptions) bool {
	return lacksImage(pod, desired, options) || lacksAllButImages(pod, desired, options)
}

func lacksImage(pod, desired *corev1.Pod, options *inplace.TargetOptions) bool {
	for want := range podview.Containers(&desired.Spec) {
		live, found := podview.Find(&pod.Spec, want.Name)
		if !found || live.Image != want.Image && (options.SameImage == nil || !options.SameImage(live.Image, want.Image)) {
			return true
		}
	}
	return false
}

func lacksAllButImages(pod, desired *corev1.Pod, options *inplace.TargetOptions) bool {
	for key, value := range desired.Labels {
		if _, overridden := options.Labels[key]; !overridden && pod.Labels[key] != value {
			return true
		}
	}
	for key, value := range desired.Annotations {
		if pod.Annotations[key] != value && !strings.HasPrefix(key, record.Prefix) {
			return true
		}
	}
	return !options.IgnoreResources && lacksSize(pod, desired)
}

func lacksSize(pod, desired *corev1.Pod) bool {
	for i := range desired.Spec.Containers {
		want := &desired.Spec.Containers[i]
		live, found := podview.Find(&pod.Spec, want.Name)
		for slot := range podview.Slots {
			wanted, wants := slot.In(want.Resources)
			if !found || !wants {
				continue
			}
			// The server rounds up to thousandths.
			if got, _ := slot.In(live.Resources); got != wanted && quantity.Check(got) == nil && quantity.Check(wanted) == nil && got.MilliValue() != wanted.MilliValue() {
				return true
			}
		}
	}
	return false
}

// targetOf keeps only what KubeBlocks' hash leaves out. The rest, such as the list of volumes, is built
// anew and in any order, and a target that seemed new would have a refused write sent again.
func targetOf(desired *corev1.Pod, options inplace.TargetOptions) (*inplace.Target, error) {
	inPlace := func(containers []corev1.Container) []corev1.Container {
		kept := slices.Clone(containers)
		for i, c := range kept {
			kept[i] = corev1.Container{Name: c.Name, Image: c.Image, ImagePullPolicy: c.ImagePullPolicy, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
		}
		return kept
	}
	t, err := inplace.NewTarget(&corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: desired.Labels, Annotations: desired.Annotations},
		Spec: corev1.PodSpec{
			InitContainers: inPlace(desired.Spec.InitContainers), Containers: inPlace(desired.Spec.Containers),
			Tolerations: desired.Spec.Tolerations, ActiveDeadlineSeconds: desired.Spec.ActiveDeadlineSeconds,
		},
	}, options)
	return t.Enforced(), err
}
