package fake

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/fake/internal/kubelet"
)

// Image says what is behind an image name. The zero value, which every name has until it is set,
// is an image with content of its own that pulls, starts and stops at once.
type Image struct {
	// Content identifies what is inside: names with equal Content are the same image. It defaults
	// to the name as written. A name with a digest has the content that the digest was reported for.
	Content string
	// SideLoaded puts the image on the node without a pull, so its imageID is a bare "sha256:…".
	SideLoaded bool
	// Unpullable makes pulls fail. A copy that is already on the node can still run.
	Unpullable bool
	// PullTime is how long a pull takes.
	PullTime time.Duration
	// StopTime is how long a container takes to stop, up to the pod's grace period.
	StopTime time.Duration
	// Crashes makes every container exit with code 1, once it has run for CrashAfter.
	Crashes    bool
	CrashAfter time.Duration
	// NeverReady keeps containers running but not ready.
	NeverReady bool
}

// SetImage says how an image name behaves from its next pull or start. If it changes the Content,
// a node that has the name keeps the old content until it pulls again, as with a tag that moves.
func (k *Kubelet) SetImage(name string, image Image) error {
	return k.node.SetImage(name, kubelet.Image(image))
}

// Crash makes a running container exit with code 1. Status and any restart follow in later steps.
func (k *Kubelet) Crash(pod types.NamespacedName, name string) error {
	return k.node.Crash(pod, name)
}

// FailNextResize makes the next attempt to resize one of the pod's containers without a restart
// fail with the message. The kubelet reports the error and tries again after a backoff.
func (k *Kubelet) FailNextResize(pod types.NamespacedName, message string) error {
	return k.node.FailNextResize(pod, message)
}
