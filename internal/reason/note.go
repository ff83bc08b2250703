package reason

// A Note is the code of something that a person should know about a plan, and that changes no
// verdict.
type Note string

// The notes.
const (
	SelectorKeepsValue     Note = "SelectorKeepsValue"
	VolumeKeepsSize        Note = "VolumeKeepsSize"
	InitDoesNotRun         Note = "InitDoesNotRun"
	RestartsTwice          Note = "RestartsTwice"
	RestartNeedsRegistry   Note = "RestartNeedsRegistry"
	ImageVolumePulledAgain Note = "ImageVolumePulledAgain"
)
