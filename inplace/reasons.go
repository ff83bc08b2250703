package inplace

import (
	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/reason"
)

// A Reason is a stable code for why a field has its effect, or a pod its phase. Later releases
// may add codes. docs/reasons.md says what to do about each.
type Reason = api.Reason

// Reasons for a change that is made in place.
const (
	// ReasonImageChanged: the container restarts on the new image.
	ReasonImageChanged Reason = reason.ImageChanged
	// ReasonInitImageChanged: a plain init container takes its image only when it next runs. That
	// needs a new pod, unless [Accept.InitNotRun] is set.
	ReasonInitImageChanged Reason = reason.InitImageChanged
	// ReasonMetadataChanged: a label or an annotation is added, changed or removed.
	ReasonMetadataChanged Reason = reason.MetadataChanged
	// ReasonTolerationChanged: a toleration is added, or its seconds change.
	ReasonTolerationChanged Reason = reason.TolerationChanged
	// ReasonDeadlineLowered: activeDeadlineSeconds is set or lowered.
	ReasonDeadlineLowered Reason = reason.DeadlineLowered
	// ReasonResourcesChanged: CPU or memory changes.
	ReasonResourcesChanged Reason = reason.ResourcesChanged
	// ReasonRestartRequested: [TargetOptions.Restart] names the container.
	ReasonRestartRequested Reason = reason.RestartRequested
	// ReasonSettingsChanged: a key that asks for a restart changes, such as a checksum. See [Keys].
	ReasonSettingsChanged Reason = reason.SettingsChanged
	// ReasonStaleEnv: an env var reads a value that changes. [StaleEnv] decides the effect,
	// which by default is a new pod. As a stall, it is not known which value the container has.
	ReasonStaleEnv Reason = reason.StaleEnv
	// ReasonAlreadySet: the template changed, but the pod has the new value already.
	ReasonAlreadySet Reason = reason.AlreadySet
)

// Reasons for a change that needs a new pod.
const (
	// ReasonImmutableField: the field cannot change on a pod, or is one that we do not know.
	ReasonImmutableField Reason = reason.ImmutableField
	// ReasonPolicy: the policy is [AlwaysRecreate].
	ReasonPolicy Reason = reason.Policy
	// ReasonRecreateKey: the label or annotation is one whose change asks for a new pod.
	ReasonRecreateKey Reason = reason.RecreateKey
	// ReasonAffinityLabel: required pod affinity or anti-affinity has copied the label's value.
	ReasonAffinityLabel Reason = reason.AffinityLabel
	// ReasonSettingsReadOnce: settings change, and a part of the pod that no restart renews may have read them.
	ReasonSettingsReadOnce Reason = reason.SettingsReadOnce
	// ReasonMemoryVolume: a memory-backed emptyDir would not follow the new memory limit.
	ReasonMemoryVolume Reason = reason.MemoryVolume
	// ReasonContainerMissing: the pod lacks the template's container.
	ReasonContainerMissing Reason = reason.ContainerMissing
	// ReasonRestartPolicy: the container's restart policy makes a restart unsafe.
	ReasonRestartPolicy Reason = reason.RestartPolicy
	// ReasonKubeletTooOld: the kubelet would ignore this change to a sidecar.
	ReasonKubeletTooOld Reason = reason.KubeletTooOld
	// ReasonNoDigest: a restart needs a digest in the image's own repository, and status has none.
	ReasonNoDigest Reason = reason.NoDigest
	// ReasonTolerationRemoved: a pod cannot lose a toleration.
	ReasonTolerationRemoved Reason = reason.TolerationRemoved
	// ReasonDeadlineRaised: activeDeadlineSeconds cannot be raised or removed.
	ReasonDeadlineRaised Reason = reason.DeadlineRaised
	// ReasonDeadlinePassed: the pod is older than the new activeDeadlineSeconds.
	ReasonDeadlinePassed Reason = reason.DeadlinePassed
	// ReasonResizeUnsupported: the cluster, the node, the pod or the container cannot be resized.
	ReasonResizeUnsupported Reason = reason.ResizeUnsupported
	// ReasonResourceRemoved: a request or a limit cannot be removed.
	ReasonResourceRemoved Reason = reason.ResourceRemoved
	// ReasonMemoryLimitLowered: a 1.33 server or kubelet cannot lower or add a memory limit without a restart.
	ReasonMemoryLimitLowered Reason = reason.MemoryLimitLowered
	// ReasonQoSChanged: the pod's QoS class would change.
	ReasonQoSChanged Reason = reason.QoSChanged
	// ReasonResizeInfeasible: the node can never fit the new size.
	ReasonResizeInfeasible Reason = reason.ResizeInfeasible
	// ReasonDownAtOldSize: the container does not stay up under its present limit, and the kubelet
	// raises a limit in full only for a container that runs.
	ReasonDownAtOldSize Reason = reason.DownAtOldSize
	// ReasonRefusedInPlace: the server refused to make the change on a running pod.
	ReasonRefusedInPlace Reason = reason.RefusedInPlace
)

// Reasons for waiting. Those that wait for the kubelet become [Stalled] at their deadline.
const (
	// ReasonPending: a write is still to be made.
	ReasonPending Reason = reason.Pending
	// ReasonHeld: [Updater.Hold] left the update for later.
	ReasonHeld Reason = reason.Held
	// ReasonPaused: the update waits for [Updater.Resume].
	ReasonPaused Reason = reason.Paused
	// ReasonPulling: the node is pulling images ahead of the update.
	ReasonPulling Reason = reason.Pulling
	// ReasonResizing: the kubelet has not shown the new size.
	ReasonResizing Reason = reason.Resizing
	// ReasonResizeDeferred: the node has no room for the new size at present.
	ReasonResizeDeferred Reason = reason.ResizeDeferred
	// ReasonDraining: the gate is closed, and the pod is still Ready or may yet turn Ready.
	ReasonDraining Reason = reason.Draining
	// ReasonGracePeriod: the pod is unready, and its clients are given time to leave.
	ReasonGracePeriod Reason = reason.GracePeriod
	// ReasonNotScheduled: the pod has the change, but no node to run it on.
	ReasonNotScheduled Reason = reason.NotScheduled
	// ReasonRestarting: the new container is not running yet.
	ReasonRestarting Reason = reason.Restarting
	// ReasonAwaitingAgent: an outside agent has yet to restart the container.
	ReasonAwaitingAgent Reason = reason.AwaitingAgent
	// ReasonOtherOwner: the update of another [TargetOptions.Owner] keeps the gate closed.
	ReasonOtherOwner Reason = reason.OtherOwner
	// ReasonContainerNotReady: the new container runs, but is not ready.
	ReasonContainerNotReady Reason = reason.ContainerNotReady
	// ReasonSettling: the status could be left over from before, and has to last a little.
	ReasonSettling Reason = reason.Settling
)

// Reasons for a stall.
const (
	// ReasonImagePullFailed: the kubelet cannot get the image.
	ReasonImagePullFailed Reason = reason.ImagePullFailed
	// ReasonNoRoomToPull: the node has no room for the pod that pulls ahead.
	ReasonNoRoomToPull Reason = reason.NoRoomToPull
	// ReasonContainerCrashed: the new container exits, or cannot be started.
	ReasonContainerCrashed Reason = reason.ContainerCrashed
	// ReasonInvalid: the server finds a value invalid, and would refuse a new pod too.
	ReasonInvalid Reason = reason.Invalid
	// ReasonWriteDenied: RBAC, a quota or a webhook refused a write. It comes with the error.
	ReasonWriteDenied Reason = reason.WriteDenied
	// ReasonLimitInDoubt: the container went down just as its limit was raised, so the pod's own
	// cgroup may still have the old one. The pod serves meanwhile.
	ReasonLimitInDoubt Reason = reason.LimitInDoubt
	// ReasonAnnotationsFull: the pod's annotations have no room for the update's record.
	ReasonAnnotationsFull Reason = reason.AnnotationsFull
	// ReasonChangeDropped: the server accepted a write, but the pod did not change. If
	// admission gives two names one spelling, say so with [TargetOptions.SameImage].
	ReasonChangeDropped Reason = reason.ChangeDropped
)

// Reasons for [Ended].
const (
	// ReasonPodTerminating: the pod is being deleted.
	ReasonPodTerminating Reason = reason.PodTerminating
	// ReasonPodSucceeded: the pod's phase is Succeeded.
	ReasonPodSucceeded Reason = reason.PodSucceeded
	// ReasonPodFailed: the pod's phase is Failed.
	ReasonPodFailed Reason = reason.PodFailed
)
