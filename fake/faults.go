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
	// StartTime is how long a container takes to pass its startup probe, if it has one. From 1.35, one that
	// replaces a running container is shown as started all the same, for one period of that probe.
	StartTime time.Duration
	// StopTime is how long a container takes to stop, up to the pod's grace period.
	StopTime time.Duration
	// Crashes makes every container exit with code 1, once it has run for CrashAfter.
	Crashes    bool
	CrashAfter time.Duration
	// NeverReady keeps containers running but not ready.
	NeverReady bool
	// MemoryBytes is how much memory a container uses. Under a lower limit it is OOMKilled once it
	// has run for CrashAfter. A resize to a lower limit without a restart stays in progress with an error,
	// except that a kubelet up to 1.33 looks only at the pod's total, and may kill the container.
	MemoryBytes int64
}

// SetImage says how an image name behaves from its next pull or start. If it changes the Content,
// a node that has the name keeps the old content until it pulls again, as with a tag that moves.
func (k *Kubelet) SetImage(name string, image Image) error {
	return k.node.SetImage(name, kubelet.Image(image))
}

// Crash makes a running container exit with code 1. Status and any restart follow in later steps.
func (k *Kubelet) Crash(pod types.NamespacedName, name string) error {
	return k.Exit(pod, name, 1)
}

// Exit is Crash with any code from 0 to 255. The reason is Completed for 0 and Error for the rest, so
// with 0, 137 (SIGKILL) or 143 (SIGTERM) the exit looks like one that the kubelet asked for. Its Event has
// CauseCrash all the same.
func (k *Kubelet) Exit(pod types.NamespacedName, name string, code int32) error {
	return k.node.Exit(pod, name, code)
}

// FailNextResize makes the next attempt to resize one of the pod's containers without a restart
// fail with the message. The kubelet reports the error and tries again after a backoff.
func (k *Kubelet) FailNextResize(pod types.NamespacedName, message string) error {
	return k.node.FailNextResize(pod, message)
}

// KillSandbox kills the pod's sandbox. In later steps the kubelet stops every container and starts
// the pod again at a new address, init containers included. Under restartPolicy Never the pod ends.
func (k *Kubelet) KillSandbox(pod types.NamespacedName) error { return k.node.KillSandbox(pod) }

// Restart is a restart of the kubelet's process. Containers run on, and one that was told to stop
// goes on stopping. The kubelet forgets the syncs under way, its backoffs and the results of probes,
// and starts again from the pods as it next observes them. From 1.35 it calls every running container
// started, and one that has run for ten seconds stays ready.
func (k *Kubelet) Restart() { k.node.Restart() }
