package plan

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/quantity"
	"github.com/podupdate/podupdate/internal/reason"
)

func volumePath(name string) string { return "spec.volumes[" + name + "]" }

// A PulledVolume is an image volume that a restart has to pull.
type PulledVolume struct{ Name, Reference string }

// PulledVolumes returns the image volumes under the policy Always that a restarting container
// mounts. The kubelet pulls them after it has stopped the container.
func (w *Work) PulledVolumes() (pulled []PulledVolume) {
	for i := range w.pod.Spec.Volumes {
		volume := &w.pod.Spec.Volumes[i]
		image, known := newer.ImageVolumeOf(volume)
		if !known {
			// Where the Go types hide the pod's, the template's JSON still has it.
			image = w.target.ImageVolumes[volume.Name]
		}
		if image.Reference == "" || cmp.Or(image.PullPolicy, imageref.DefaultPullPolicy(image.Reference)) != corev1.PullAlways {
			continue
		}
		if slices.ContainsFunc(w.Containers, func(c *ContainerWork) bool { return c.Restarts() && c.mounts(volume.Name) }) {
			pulled = append(pulled, PulledVolume{volume.Name, image.Reference})
		}
	}
	return pulled
}

func (c *ContainerWork) mounts(volume string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
}

// checkMemoryVolumes is for the emptyDirs in memory that a new pod would have in another size. The
// kubelet mounts each once, with the smaller of its sizeLimit and the pod's memory limit.
func (p *planner) checkMemoryVolumes() {
	changesLimit := func(c *ContainerWork) bool { return c.From[podview.MemoryLimit] != c.To[podview.MemoryLimit] }
	if !slices.ContainsFunc(p.Containers, changesLimit) || !p.scheduled() {
		return
	}
	before, after := p.podMemoryLimit(p.podLevelBefore, podview.Container.Amounts), p.podMemoryLimit(p.podLevelAfter(), p.amountsAfter)
	for _, volume := range p.pod.Spec.Volumes {
		dir := volume.EmptyDir
		if dir == nil || dir.Medium != corev1.StorageMediumMemory {
			continue
		}
		most := math.Inf(1)
		if dir.SizeLimit != nil && quantity.Check(*dir.SizeLimit) == nil && dir.SizeLimit.Sign() > 0 {
			most = dir.SizeLimit.AsApproximateFloat64()
		}
		const message = "keeps the size that it took from the pod's memory limit when it was mounted"
		switch {
		case min(before, most) == min(after, most):
		case p.target.Options.Accept.VolumeSize, !slices.ContainsFunc(p.target.Template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }):
			// Meshes inject such a volume for a few small files, and the template can give it no size.
			p.note(volumePath(volume.Name), reason.VolumeKeepsSize, message)
		default:
			p.add(volumePath(volume.Name), outcome.EffectRecreate, reason.MemoryVolume, message)
		}
	}
}

// podMemoryLimit returns the most bytes that the containers may use at any one time. It is infinite
// if the pod has no limit, and one of them has none either.
func (p *planner) podMemoryLimit(podLevel podview.Amounts, amountsOf func(podview.Container) podview.Amounts) float64 {
	if !podLevel.Has(podview.MemoryLimit) {
		podLevel = podview.TotalsOf(&p.pod.Spec, amountsOf).Peak
	}
	limit, err := resource.ParseQuantity(podLevel[podview.MemoryLimit])
	if err != nil {
		return math.Inf(1)
	}
	return limit.AsApproximateFloat64()
}
