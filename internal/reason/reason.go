// Package reason has the stable codes for why a change has its effect, or a pod its phase. Package
// inplace exports each of them, and says what it means.
package reason

// A Code is one reason.
type Code string

// Reasons for a change that is made in place.
const (
	ImageChanged      Code = "ImageChanged"
	InitImageChanged  Code = "InitImageChanged"
	MetadataChanged   Code = "MetadataChanged"
	TolerationChanged Code = "TolerationChanged"
	DeadlineLowered   Code = "DeadlineLowered"
	ResourcesChanged  Code = "ResourcesChanged"
	RestartRequested  Code = "RestartRequested"
	SettingsChanged   Code = "SettingsChanged"
	StaleEnv          Code = "StaleEnv"
	AlreadySet        Code = "AlreadySet"
)

// Reasons for a change that needs a new pod.
const (
	ImmutableField     Code = "ImmutableField"
	Policy             Code = "Policy"
	RecreateKey        Code = "RecreateKey"
	AffinityLabel      Code = "AffinityLabel"
	SettingsReadOnce   Code = "SettingsReadOnce"
	MemoryVolume       Code = "MemoryVolume"
	ContainerMissing   Code = "ContainerMissing"
	RestartPolicy      Code = "RestartPolicy"
	KubeletTooOld      Code = "KubeletTooOld"
	NoDigest           Code = "NoDigest"
	TolerationRemoved  Code = "TolerationRemoved"
	DeadlineRaised     Code = "DeadlineRaised"
	DeadlinePassed     Code = "DeadlinePassed"
	ResizeUnsupported  Code = "ResizeUnsupported"
	ResourceRemoved    Code = "ResourceRemoved"
	MemoryLimitLowered Code = "MemoryLimitLowered"
	QoSChanged         Code = "QoSChanged"
	ResizeInfeasible   Code = "ResizeInfeasible"
	DownAtOldSize      Code = "DownAtOldSize"
	RefusedInPlace     Code = "RefusedInPlace"
)

// Reasons for waiting. Those that wait for the kubelet become stalls at their deadline.
const (
	Pending           Code = "Pending"
	Held              Code = "Held"
	Paused            Code = "Paused"
	Pulling           Code = "Pulling"
	Resizing          Code = "Resizing"
	ResizeDeferred    Code = "ResizeDeferred"
	Draining          Code = "Draining"
	GracePeriod       Code = "GracePeriod"
	NotScheduled      Code = "NotScheduled"
	Restarting        Code = "Restarting"
	AwaitingAgent     Code = "AwaitingAgent"
	OtherOwner        Code = "OtherOwner"
	ContainerNotReady Code = "ContainerNotReady"
	Settling          Code = "Settling"
)

// Reasons for a stall.
const (
	ImagePullFailed  Code = "ImagePullFailed"
	NoRoomToPull     Code = "NoRoomToPull"
	ContainerCrashed Code = "ContainerCrashed"
	Invalid          Code = "Invalid"
	WriteDenied      Code = "WriteDenied"
	LimitInDoubt     Code = "LimitInDoubt"
	AnnotationsFull  Code = "AnnotationsFull"
	ChangeDropped    Code = "ChangeDropped"
)

// Reasons for a pod that has ended.
const (
	PodTerminating Code = "PodTerminating"
	PodSucceeded   Code = "PodSucceeded"
	PodFailed      Code = "PodFailed"
)
