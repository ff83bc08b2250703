package storage

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Action is what the caller should do about storage.
type Action string

// The actions, from the weakest to the strongest.
const (
	// None means that there is nothing to do.
	None Action = "None"
	// Wait means that something else has to move first. It need not hold up other updates.
	Wait Action = "Wait"
	// PatchClaims means that claims need to be expanded, or given another attributes class or other
	// metadata. The pod stays.
	PatchClaims Action = "PatchClaims"
	// RecreatePod means that only a new pod can have the right volumes.
	RecreatePod Action = "RecreatePod"
	// Impossible means that a claim cannot come to match, and that a new pod would not help.
	Impossible Action = "Impossible"
)

func (a Action) strength() int {
	return slices.Index([]Action{None, Wait, PatchClaims, RecreatePod, Impossible}, a)
}

// Reason is a stable code for a kind of mismatch. Later releases may add more, so act on [Action].
type Reason string

// Reasons that concern the pod's volumes.
const (
	// VolumeMissing means that the pod has no volume for the template, as after one is added.
	VolumeMissing Reason = "VolumeMissing"
	// VolumeNotAClaim means that the pod's volume of that name has another source.
	VolumeNotAClaim Reason = "VolumeNotAClaim"
	// WrongClaim means that the volume names another claim than the naming rule gives.
	WrongClaim Reason = "WrongClaim"
	// LeftOver means that the pod still has the claim of a template that is gone.
	LeftOver Reason = "LeftOver"
)

// Reasons that concern a claim as a whole.
const (
	// ClaimMissing means that the claim does not exist yet.
	ClaimMissing Reason = "ClaimMissing"
	// ClaimTerminating means that the claim is being deleted.
	ClaimTerminating Reason = "ClaimTerminating"
	// ClaimNotBound means that the claim has no volume yet. Until it has, it cannot be changed.
	ClaimNotBound Reason = "ClaimNotBound"
	// ClaimLost means that the claim's volume no longer exists.
	ClaimLost Reason = "ClaimLost"
	// ClassChanged means that the template names another storage class.
	ClassChanged Reason = "ClassChanged"
	// AccessModesChanged means that the template has another set of access modes.
	AccessModesChanged Reason = "AccessModesChanged"
	// VolumeModeChanged means that the template switches between Filesystem and Block.
	VolumeModeChanged Reason = "VolumeModeChanged"
	// LabelsChanged means that the claim lacks a label of the template. See [Workload.CopyMetadata].
	LabelsChanged Reason = "LabelsChanged"
	// AnnotationsChanged is the same for annotations.
	AnnotationsChanged Reason = "AnnotationsChanged"
)

// Reasons that concern a claim's size.
const (
	// SizeRaised means that the template asks for more than the claim requests and holds.
	SizeRaised Reason = "SizeRaised"
	// SizeLowered means that the template asks for less, and the claim cannot follow.
	SizeLowered Reason = "SizeLowered"
	// ExpansionLowered means that an unfinished expansion can be cut back to the template's size.
	ExpansionLowered Reason = "ExpansionLowered"
	// ClassCannotExpand means that the claim has no class, or one that forbids expansion.
	ClassCannotExpand Reason = "ClassCannotExpand"
	// ExpansionInProgress means that the volume has yet to reach the requested size.
	ExpansionInProgress Reason = "ExpansionInProgress"
	// FileSystemResizePending means that the volume has grown and its node has yet to follow.
	FileSystemResizePending Reason = "FileSystemResizePending"
	// ExpansionFailed means that the storage driver has given up on the requested size.
	ExpansionFailed Reason = "ExpansionFailed"
)

// Reasons that concern a claim's volumeAttributesClassName.
const (
	// AttributesClassChanged means that the template names another attributes class.
	AttributesClassChanged Reason = "AttributesClassChanged"
	// AttributesClassRemoved means that the template asks for none, and the claim cannot drop its own.
	AttributesClassRemoved Reason = "AttributesClassRemoved"
	// AttributesClassUnsupported means that the API server would drop the field.
	AttributesClassUnsupported Reason = "AttributesClassUnsupported"
	// AttributesChangeInProgress means that the volume has yet to take on the requested class.
	AttributesChangeInProgress Reason = "AttributesChangeInProgress"
	// AttributesChangeFailed means that the storage driver has rejected the requested class.
	AttributesChangeFailed Reason = "AttributesChangeFailed"
)

func (r Reason) action() Action {
	switch r {
	case LeftOver:
		return None
	case ClaimMissing, ClaimTerminating, ClaimNotBound, ExpansionInProgress, FileSystemResizePending, AttributesChangeInProgress:
		return Wait
	case SizeRaised, ExpansionLowered, AttributesClassChanged, LabelsChanged, AnnotationsChanged:
		return PatchClaims
	case VolumeMissing, VolumeNotAClaim, WrongClaim:
		return RecreatePod
	default:
		return Impossible
	}
}

// Mismatch is one difference from the claim templates.
type Mismatch struct {
	// Template is the name of the claim template, and so of the pod's volume.
	Template string `json:"template"`
	// Claim is the name of the template's claim for this pod. [Compare] leaves it empty.
	Claim  string `json:"claim,omitempty"`
	Reason Reason `json:"reason"`
	// Action is what this mismatch alone calls for.
	Action Action `json:"action"`
	// Message is a sentence for people. Its wording may change.
	Message string `json:"message"`
}

// String returns one line, fit for an event or a status message.
func (m Mismatch) String() string {
	return fmt.Sprintf("%s: %s (%s)", m.Template, m.Message, m.Reason)
}

// Patch is a patch to send to a PersistentVolumeClaim. It carries the claim's UID and
// resourceVersion, so one that was decided on a stale claim meets a conflict: check again.
type Patch struct {
	Namespace string          `json:"namespace"`
	Name      string          `json:"name"`
	Type      types.PatchType `json:"type"`
	Data      []byte          `json:"data"`
}

// Result is a verdict on one pod's storage.
type Result struct {
	// Action is the strongest action of any mismatch, or Wait if the pod is already terminating.
	Action Action `json:"action"`
	// Mismatches follow the order of the templates; left-over volumes come last.
	Mismatches []Mismatch `json:"mismatches,omitempty"`
	// Patches has at most one patch for each claim, and is empty unless Action is PatchClaims or
	// RecreatePod. They are safe to send under either.
	Patches []Patch `json:"patches,omitempty"`
}

// report adds mismatches about one template to a result.
type report struct {
	result          *Result
	template, claim string
}

func (r report) addf(reason Reason, format string, args ...any) {
	action := reason.action()
	r.result.Mismatches = append(r.result.Mismatches, Mismatch{
		Template: r.template, Claim: r.claim, Reason: reason, Action: action, Message: fmt.Sprintf(format, args...),
	})
	if action.strength() > r.result.Action.strength() {
		r.result.Action = action
	}
}
