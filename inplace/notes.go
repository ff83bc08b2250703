package inplace

import (
	"fmt"

	"github.com/podupdate/podupdate/internal/reason"
)

// A Note tells of a cost that the changes do not show, of something that only the scheduler reads, or
// of a difference from a new pod that [TargetOptions.Accept] allows. It has no bearing on the verdict.
type Note struct {
	// Path names the field that the note is about, such as "spec.volumes[shm]".
	Path string `json:"path"`
	// Code is for programs, and never changes.
	Code NoteCode `json:"code"`
	// Message is for people, and may be reworded in any release.
	Message string `json:"message"`
}

// String gives the note as one line, as in the text of a [Plan].
func (n Note) String() string { return fmt.Sprintf("%s: %s (%s)", n.Path, n.Message, n.Code) }

// A NoteCode is the stable code of a [Note]. Later releases may add codes. docs/reasons.md says
// what to do about each.
type NoteCode string

const (
	// NoteSelectorKeepsValue means that a scheduling rule keeps the value that a label had when
	// the pod was created.
	NoteSelectorKeepsValue NoteCode = NoteCode(reason.SelectorKeepsValue)
	// NoteVolumeKeepsSize means that a memory-backed emptyDir does not follow the memory limit.
	NoteVolumeKeepsSize NoteCode = NoteCode(reason.VolumeKeepsSize)
	// NoteInitDoesNotRun means that a container gets a new image, and a plain init container that
	// shares the image does not run again.
	NoteInitDoesNotRun NoteCode = NoteCode(reason.InitDoesNotRun)
	// NoteRestartsTwice means that a container restarts for its size and again for its image, or for
	// more CPU and again for less memory.
	NoteRestartsTwice NoteCode = NoteCode(reason.RestartsTwice)
	// NoteRestartNeedsRegistry means that a restart on the same content fails unless the registry
	// serves the image by its digest.
	NoteRestartNeedsRegistry NoteCode = NoteCode(reason.RestartNeedsRegistry)
	// NoteImageVolumePulledAgain means that a container may find other content in an image volume
	// after its restart.
	NoteImageVolumePulledAgain NoteCode = NoteCode(reason.ImageVolumePulledAgain)
)
