package inplace

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/target"
)

// DefaultGate is the readiness gate that is closed while containers restart.
const DefaultGate corev1.PodConditionType = target.DefaultGate

// A Policy says whether a workload's pods may be updated in place, and recreated.
type Policy = api.Policy

const (
	// InPlaceIfPossible updates in place, and asks for recreation where it cannot. It is the default.
	InPlaceIfPossible Policy = target.InPlaceIfPossible
	// InPlaceOnly blocks a change that cannot be made in place.
	InPlaceOnly Policy = target.InPlaceOnly
	// AlwaysRecreate asks for recreation whenever the template changes.
	AlwaysRecreate Policy = target.AlwaysRecreate
)

// StaleEnv says what to do when an env var reads a label, annotation or resource that changes,
// and its container would not restart. The variable keeps its old value until it does. So does
// a file of the downward API that is mounted by subPath, and the same choice holds for it.
type StaleEnv = api.StaleEnv

const (
	// StaleEnvRecreate asks for recreation. It is the default.
	StaleEnvRecreate StaleEnv = target.StaleEnvRecreate
	// StaleEnvRestart restarts the container, as [Restart] does, once the new value is in place.
	StaleEnvRestart StaleEnv = target.StaleEnvRestart
	// StaleEnvAgent drains the pod, writes the value and waits for someone else to restart it. If
	// nobody has by the deadline, the pod serves again, and is [Stalled].
	StaleEnvAgent StaleEnv = target.StaleEnvAgent
	// StaleEnvIgnore accepts the old value.
	StaleEnvIgnore StaleEnv = target.StaleEnvIgnore
)

// A Remedy says what to do about a resize that the kubelet does not make.
type Remedy = api.Remedy

const (
	// RemedyRecreate asks for a new pod, which the scheduler may place on another node.
	RemedyRecreate Remedy = target.RemedyRecreate
	// RemedyStall leaves the pod at its old size, in the phase [Stalled]. It serves, unless the resize
	// may yet restart a container.
	RemedyStall Remedy = target.RemedyStall
)

// StuckResize has a remedy for each way in which a resize can get stuck.
type StuckResize = api.StuckResize

// Restart asks for containers to be restarted on the content that they run, by adding the digest
// to each image's name. A request replaces the one before it.
type Restart = api.Restart

// Keys says what a change of the template's labels and annotations asks for.
type Keys = api.Keys

// Accept lists ways in which an updated pod may differ from a new one. The plan then has a [Note].
type Accept = api.Accept

// TargetOptions holds what varies by workload. The zero value is the safe choice.
type TargetOptions = api.TargetOptions
