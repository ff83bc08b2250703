package reason

import "github.com/podupdate/podupdate/inplace/api"

// The codes of notes: what a person should know about a plan, and that changes no verdict.
const (
	SelectorKeepsValue     api.Reason = "SelectorKeepsValue"
	VolumeKeepsSize        api.Reason = "VolumeKeepsSize"
	InitDoesNotRun         api.Reason = "InitDoesNotRun"
	RestartsTwice          api.Reason = "RestartsTwice"
	RestartNeedsRegistry   api.Reason = "RestartNeedsRegistry"
	ImageVolumePulledAgain api.Reason = "ImageVolumePulledAgain"
)
