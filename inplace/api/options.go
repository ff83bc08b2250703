package api

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// TargetOptions holds what varies by workload. The zero value is the safe choice.
type TargetOptions struct {
	// Policy is InPlaceIfPossible by default.
	Policy Policy
	// IgnoreResources leaves CPU and memory as they are, the pod's own too, and lets the rest go in place.
	IgnoreResources bool
	// IgnoreInitResources does that for plain init containers only, which have run already. It
	// lets a container be resized although an init container shares its resources.
	IgnoreInitResources bool
	// RecreateOnExtraResources asks for recreation when a pod that is compared with the template
	// itself, as under inplace.Target.Enforced, has a request or limit that the template lacks. Otherwise
	// the plan lists it as ignored. A LimitRange's defaults do not count, but a webhook's do: leave
	// this off where one adds any, or each new pod is recreated in turn.
	RecreateOnExtraResources bool
	// Keys adds to the table of what a change of a label or an annotation asks for.
	Keys Keys
	// Accept allows differences from a new pod that would otherwise ask for one.
	Accept Accept
	// StaleEnv is StaleEnvRecreate by default.
	StaleEnv StaleEnv
	// StaleEnvRules makes exceptions to StaleEnv. The first rule that matches counts.
	StaleEnvRules []StaleEnvRule
	// StuckResize chooses between a new pod and a stall for a resize that the kubelet does not make.
	StuckResize StuckResize

	// Labels, such as a revision hash, are written along with the update and never removed.
	// They win over the template's, and of Keys only Recreate applies to them. They can be ahead of the
	// containers, so only a inplace.Result says that a pod is done.
	Labels map[string]string
	// Restart asks for a restart with no change of content.
	Restart Restart
	// Priorities orders restarts by container name: higher ones go first, and the next batch
	// starts when they are ready. A container that is not listed has priority 0.
	Priorities map[string]int
	// PrePull keeps the pod serving until its node has the new images. It needs inplace.Options.Puller.
	PrePull bool

	// Pauses lists where an update that restarts containers waits for inplace.Updater.Resume.
	Pauses []PausePoint
	// PauseDeadline is how long a pause may last before it counts as stalled. It goes on waiting all
	// the same. The default is 10 minutes.
	PauseDeadline time.Duration

	// Gate is DefaultGate by default. A pod that lacks the gate is updated without a drain.
	Gate corev1.PodConditionType
	// NoDrain restarts containers while the pod serves, as suits a helper that takes no traffic. The
	// pod turns unready only while one is down. Gate is neither added, closed nor opened, and
	// GracePeriod does not count.
	NoDrain bool
	// GracePeriod is the wait from when the kubelet has seen the gate close to the first restart.
	GracePeriod time.Duration
	// Deadline is how long a pull, a drain or a restart may take before it counts as stalled.
	// The default is 10 minutes.
	Deadline time.Duration
	// ResizeDeadline is the same for a resize. The default is 5 minutes.
	ResizeDeadline time.Duration
	// SettlePeriod is how long the kubelet may take to see a write, where it cannot be made to confirm
	// that. A restart adds the time that stopping and pulling can take. The default is 5 seconds. A plain
	// update does not wait.
	SettlePeriod time.Duration

	// Owner sets apart a controller that owns only some of a pod's containers from the pod's
	// own workload. Each owner has its own annotations. It is a DNS label of at most 54 bytes.
	Owner string
	// SameImage reports whether a pod's image is the template's as admission has rewritten it.
	// It is asked only where no stamp can tell: see inplace.Target.Vouched, inplace.Target.Enforced and
	// inplace.ReasonChangeDropped.
	SameImage func(pod, template string) bool
	// Witness is outside evidence, such as a node agent's, that a restarted container was
	// started from the pod's present spec. Where it says yes, no other proof is awaited.
	Witness func(pod *corev1.Pod, container string) bool
}

// A Policy says whether a workload's pods may be updated in place, and recreated.
type Policy string

// Keys says what a change of the template's labels and annotations asks for. Each list has patterns, in
// which a star stands for any text, as in "example.com/*". A key in several lists gets the costliest.
//
// The lists win over the library's own table, by which checksums ask for a restart, and the keys of
// injectors, network plugins and runtimes for a new pod. Later releases may add to that table. The
// annotation of kubectl rollout restart, and those that the server will not change, always need a new pod.
type Keys struct {
	// Live keys are written, and nothing restarts.
	Live []string
	// Restart keys stand for settings: the ConfigMaps and Secrets that a container reads when it starts.
	// The template's containers and sidecars restart in place, on the content that they run.
	Restart []string
	// Recreate keys need a new pod.
	Recreate []string
	// Unlisted is EffectLive, EffectRestart or EffectRecreate, for an annotation that is in no list and not
	// in the table. The default is EffectLive. Such a label is always live.
	Unlisted Effect
}

// Accept lists ways in which an updated pod may differ from a new one. The plan then has a [Note].
type Accept struct {
	// InitNotRun accepts that plain init containers do not run again, for a new image or for new settings.
	InitNotRun bool
	// VolumeSize accepts that a memory-backed emptyDir keeps the size that it took from the memory limit.
	VolumeSize bool
}

// StaleEnv says what to do when an env var reads a label, annotation or resource that changes,
// and its container would not restart. The variable keeps its old value until it does. So does
// a file of the downward API that is mounted by subPath, and the same choice holds for it.
type StaleEnv string

// A StaleEnvRule makes an exception to [TargetOptions.StaleEnv], as for an agent that restarts only
// some containers, or only for some values. If the values that change for one container come under
// several rules, Recreate wins over Restart, and that over Agent.
type StaleEnvRule struct {
	// Source says which values the rule is for. Empty means any.
	Source Source
	// Kind says which containers the rule is for. Empty means any.
	Kind ContainerKind
	// Then takes the place of [TargetOptions.StaleEnv] for those. It must be set.
	Then StaleEnv
}

// A Source is what a container reads when it starts, and by which route.
type Source string

// A ContainerKind tells a pod's three kinds of container apart.
type ContainerKind string

// StuckResize has a remedy for each way in which a resize can get stuck.
type StuckResize struct {
	// Infeasible is for a size that the node can never fit. The default is RemedyRecreate.
	Infeasible Remedy
	// Deferred is for a node that has had no room until ResizeDeadline. The default is RemedyStall.
	Deferred Remedy
	// Failing is for a resize that the kubelet has tried in vain until ResizeDeadline, such as that
	// of a memory limit to less than is in use. The default is RemedyStall.
	Failing Remedy
}

// A Remedy says what to do about a resize that the kubelet does not make.
type Remedy string

// Restart asks for containers to be restarted on the content that they run, by adding the digest
// to each image's name. A request replaces the one before it.
type Restart struct {
	// ID tells one request from the next, such as a timestamp. A pod restarts once when it
	// differs from the ID of the pod's last update.
	ID string
	// Containers names containers and sidecars of the template.
	Containers []string
}

// A PausePoint is a place where an update that restarts containers can wait for the caller. An
// update that restarts nothing meets none. A pod without the gate meets the same ones.
type PausePoint string
