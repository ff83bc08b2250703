package inplace

import (
	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/reason"
)

// A Note tells of a cost that the changes do not show, of something that only the scheduler reads, or
// of a difference from a new pod that [TargetOptions.Accept] allows. It has no bearing on the verdict.
type Note = api.Note

// The codes of a [Note]. Later releases may add more. docs/reasons.md says what to do about each.
const (
	// NoteSelectorKeepsValue means that a scheduling rule keeps the value that a label had when
	// the pod was created.
	NoteSelectorKeepsValue Reason = reason.SelectorKeepsValue
	// NoteVolumeKeepsSize means that a memory-backed emptyDir does not follow the memory limit.
	NoteVolumeKeepsSize Reason = reason.VolumeKeepsSize
	// NoteInitDoesNotRun means that a container gets a new image, and a plain init container that
	// shares the image does not run again.
	NoteInitDoesNotRun Reason = reason.InitDoesNotRun
	// NoteRestartsTwice means that a container restarts for its size and again for its image, or for
	// more CPU and again for less memory.
	NoteRestartsTwice Reason = reason.RestartsTwice
	// NoteRestartNeedsRegistry means that a restart on the same content fails unless the registry
	// serves the image by its digest.
	NoteRestartNeedsRegistry Reason = reason.RestartNeedsRegistry
	// NoteImageVolumePulledAgain means that a container may find other content in an image volume
	// after its restart.
	NoteImageVolumePulledAgain Reason = reason.ImageVolumePulledAgain
)
