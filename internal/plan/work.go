package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// Work is what is left to write to one pod. Nothing changes it once it is made. The stamp and the
// progress record only ever say that a value is due: the values themselves come from the target.
type Work struct {
	// Changes has each field that differs, in no order.
	Changes []api.Change
	// Wants has what mattered about the node, and was not known.
	Wants Wants

	// In Labels and Annotations, a nil value removes its key.
	Labels, Annotations map[string]*string
	// Tolerations is the pod's whole new list, if that changes.
	Tolerations []corev1.Toleration
	Deadline    int64
	// Containers is in the pod's order. [podview.PodLevel] is among them if spec.resources changes.
	Containers []*ContainerWork
	// IncreasesKeptIn names the pod's sandbox if the kubelet keeps a limit increase for as long as that lasts.
	IncreasesKeptIn string

	// Readers are the containers whose env vars or mounts read a value that changes.
	Readers []Reader
	// StaleMounts says that a container is to mount anew a file that the kubelet has to refresh first.
	StaleMounts bool
	// WakesAgent says that a value changes for which an agent restarts its reader at once.
	WakesAgent bool
	// EnvLooks has a look at each container whose env vars the record follows.
	EnvLooks []record.EnvLook
	// EnvDoubt is the stall for a container that may have an old value and may not be restarted.
	EnvDoubt api.Status
	// Invalid is the stall for a target that no pod could have in this namespace.
	Invalid api.Status
	// These containers have the target in their spec from someone else, but not in their status.
	UnshownImages, UnshownSizes []podview.Container

	// Baseline is what was last applied.
	Baseline Baseline

	pod    *corev1.Pod
	target *target.Target
	record record.Record
	notes  []api.Note
	// podLevelBefore is the pod's spec.resources or, where that cannot be seen, what its template gives.
	podLevelBefore podview.Amounts
	// templateChanged tells the template's own changes from the labels that go along.
	templateChanged bool
	// unknown is a missing capability. It matters only if nothing else forces recreation.
	unknown error
}

// Wants says what to look up about the pod's node: its kubelet's version, or its declared features.
type Wants struct{ Kubelet, Features bool }

// A ContainerWork is what is left to do for one container of the pod.
type ContainerWork struct {
	podview.Container
	Status *corev1.ContainerStatus
	// NewImage is the name to write, and Applied the template's image that it replaces.
	NewImage, Applied string
	// ByDigest says that the container is restarted on the content that it runs, by adding its
	// digest to its image. NewImage is empty until that digest is known.
	ByDigest bool
	// Requested says that the caller asked for the restart, and ByAgent that another performs it.
	Requested, ByAgent bool
	From, To           podview.Amounts
	RestartsForResize  bool
	// Inherits says that a limit changes which it takes from the pod, under RestartContainer.
	Inherits bool
	// Priority orders restarts: the highest go first.
	Priority int
}

// Resizes reports whether CPU or memory changes.
func (c *ContainerWork) Resizes() bool { return c.From != c.To || c.Inherits }

// ResizesLive reports whether they change with no restart.
func (c *ContainerWork) ResizesLive() bool { return c.Resizes() && !c.RestartsForResize }

// ResizesByRestart reports whether they change with one.
func (c *ContainerWork) ResizesByRestart() bool { return c.RestartsForResize }

// ResizedSlots returns the values that change.
func (c *ContainerWork) ResizedSlots() (slots []podview.Slot) {
	for s := range podview.Slots {
		if c.From[s] != c.To[s] {
			slots = append(slots, s)
		}
	}
	return slots
}

// GetsNewContent reports whether NewImage is the target's, and not the old image with a digest.
func (c *ContainerWork) GetsNewContent() bool { return c.NewImage != "" && !c.ByDigest }

// IsReplaced reports whether a write to the pod itself, and not to its size, restarts c.
func (c *ContainerWork) IsReplaced() bool {
	return c.NewImage != "" && !c.RunsOnce() || c.ByDigest || c.ByAgent
}

// Restarts reports whether anything restarts c.
func (c *ContainerWork) Restarts() bool { return c.IsReplaced() || c.RestartsForResize }

// Container returns the work for the named container, or nil.
func (w *Work) Container(name string) *ContainerWork {
	for _, c := range w.Containers {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// Where returns the containers that pass a test, in the pod's order.
func (w *Work) Where(keep func(*ContainerWork) bool) []*ContainerWork {
	return slices.DeleteFunc(slices.Clone(w.Containers), func(c *ContainerWork) bool { return !keep(c) })
}

// Resizes returns the containers whose CPU or memory changes.
func (w *Work) Resizes() []*ContainerWork { return w.Where((*ContainerWork).Resizes) }

// ResizedPaths returns the path of every request and limit that changes.
func ResizedPaths(containers []*ContainerWork) (paths []string) {
	for _, c := range containers {
		for _, s := range c.ResizedSlots() {
			paths = append(paths, c.SlotPath(s))
		}
	}
	return paths
}
