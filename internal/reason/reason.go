// Package reason has the stable codes for why a change has its effect, or a pod its phase. Package
// inplace exports each of them, and says what it means.
package reason

import "github.com/podupdate/podupdate/inplace/api"

// Reasons for a change that is made in place.
const (
	ImageChanged      api.Reason = "ImageChanged"
	InitImageChanged  api.Reason = "InitImageChanged"
	MetadataChanged   api.Reason = "MetadataChanged"
	TolerationChanged api.Reason = "TolerationChanged"
	DeadlineLowered   api.Reason = "DeadlineLowered"
	ResourcesChanged  api.Reason = "ResourcesChanged"
	RestartRequested  api.Reason = "RestartRequested"
	SettingsChanged   api.Reason = "SettingsChanged"
	StaleEnv          api.Reason = "StaleEnv"
	AlreadySet        api.Reason = "AlreadySet"
)

// Reasons for a change that needs a new pod.
const (
	ImmutableField     api.Reason = "ImmutableField"
	Policy             api.Reason = "Policy"
	RecreateKey        api.Reason = "RecreateKey"
	AffinityLabel      api.Reason = "AffinityLabel"
	SettingsReadOnce   api.Reason = "SettingsReadOnce"
	MemoryVolume       api.Reason = "MemoryVolume"
	ContainerMissing   api.Reason = "ContainerMissing"
	RestartPolicy      api.Reason = "RestartPolicy"
	KubeletTooOld      api.Reason = "KubeletTooOld"
	NoDigest           api.Reason = "NoDigest"
	TolerationRemoved  api.Reason = "TolerationRemoved"
	DeadlineRaised     api.Reason = "DeadlineRaised"
	DeadlinePassed     api.Reason = "DeadlinePassed"
	ResizeUnsupported  api.Reason = "ResizeUnsupported"
	ResourceRemoved    api.Reason = "ResourceRemoved"
	MemoryLimitLowered api.Reason = "MemoryLimitLowered"
	QoSChanged         api.Reason = "QoSChanged"
	ResizeInfeasible   api.Reason = "ResizeInfeasible"
	DownAtOldSize      api.Reason = "DownAtOldSize"
	RefusedInPlace     api.Reason = "RefusedInPlace"
)

// Reasons for waiting. Those that wait for the kubelet become stalls at their deadline.
const (
	Pending           api.Reason = "Pending"
	Held              api.Reason = "Held"
	Paused            api.Reason = "Paused"
	Pulling           api.Reason = "Pulling"
	Resizing          api.Reason = "Resizing"
	ResizeDeferred    api.Reason = "ResizeDeferred"
	Draining          api.Reason = "Draining"
	GracePeriod       api.Reason = "GracePeriod"
	NotScheduled      api.Reason = "NotScheduled"
	Restarting        api.Reason = "Restarting"
	AwaitingAgent     api.Reason = "AwaitingAgent"
	OtherOwner        api.Reason = "OtherOwner"
	ContainerNotReady api.Reason = "ContainerNotReady"
	Settling          api.Reason = "Settling"
)

// Reasons for a stall.
const (
	ImagePullFailed  api.Reason = "ImagePullFailed"
	NoRoomToPull     api.Reason = "NoRoomToPull"
	ContainerCrashed api.Reason = "ContainerCrashed"
	Invalid          api.Reason = "Invalid"
	WriteDenied      api.Reason = "WriteDenied"
	LimitInDoubt     api.Reason = "LimitInDoubt"
	AnnotationsFull  api.Reason = "AnnotationsFull"
	ChangeDropped    api.Reason = "ChangeDropped"
)

// Reasons for a pod that has ended.
const (
	PodTerminating api.Reason = "PodTerminating"
	PodSucceeded   api.Reason = "PodSucceeded"
	PodFailed      api.Reason = "PodFailed"
)
