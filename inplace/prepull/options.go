package prepull

import (
	"cmp"
	"maps"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/internal/imageref"
)

// Options fit the pulling pod to a cluster's admission rules. The zero value suits most.
type Options struct {
	// Deadline is how long a pulling pod may live. The kubelet finishes a pull that is under way
	// first. The default is 30 minutes.
	Deadline time.Duration
	// Resources are those of each of its containers, of which it has one for each image. By
	// default each requests 10m of CPU and 32Mi of memory, and is limited to 100m and 32Mi.
	Resources *corev1.ResourceRequirements
	// SecurityContext replaces the pod's, which by default has the seccomp profile RuntimeDefault
	// and a user other than root. On OpenShift give an empty one, which admission fills in.
	SecurityContext *corev1.PodSecurityContext
	// Labels and Annotations are added to it, to satisfy a policy or to keep a sidecar out. The
	// labels must match no workload's selector.
	Labels, Annotations map[string]string
	// SameImage reports whether a pulling pod's image is the wanted one as admission has rewritten
	// it. By default admission may change the registry and the path, and pin a tag to a digest.
	SameImage func(pod, wanted string) bool
}

// completed returns a copy, with defaults, that shares nothing with the caller.
func (o Options) completed() Options {
	o.Deadline = cmp.Or(o.Deadline, 30*time.Minute)
	o.Labels, o.Annotations = maps.Clone(o.Labels), maps.Clone(o.Annotations)
	o.SecurityContext = o.SecurityContext.DeepCopy()
	if o.Resources = o.Resources.DeepCopy(); o.Resources == nil {
		// A quota can insist on limits. Lower ones would slow down or kill the sandbox's start.
		memory := resource.MustParse("32Mi")
		o.Resources = &corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: memory},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: memory},
		}
	}
	if o.SameImage == nil {
		o.SameImage = mirroredOrPinned
	}
	return o
}

func mirroredOrPinned(pod, wanted string) bool {
	got, want := imageref.Parse(pod), imageref.Parse(wanted)
	switch {
	case !strings.HasSuffix(got.Repository, path.Base(want.Repository)):
		return false
	case want.Digest != "":
		return got.Digest == want.Digest
	case got.Tag == "" && got.Digest != "":
		return true
	}
	return cmp.Or(got.Tag, "latest") == cmp.Or(want.Tag, "latest")
}
