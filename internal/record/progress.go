package record

import (
	"maps"
	"strings"
	"time"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/outcome"
)

// State sums up a [Progress].
type State string

const (
	// Done means that the record is only history.
	Done State = "Done"
	// Updating means that work is owed or under way, and that the pod still serves.
	Updating State = "Updating"
	// Disrupting means that the pod is being drained, or that a container is due to restart.
	Disrupting State = "Disrupting"
)

// Progress is the stored form of a [Record]. It says how a pod differs from its stamp, and what the
// kubelet has yet to show. Its times are all from controllers' clocks.
type Progress struct {
	Version int   `json:"version"`
	State   State `json:"state"`
	// Since and Deadline bound the wait that the last drain, resize or restart began.
	Since    *time.Time `json:"since,omitempty"`
	Deadline *time.Time `json:"deadline,omitempty"`
	// SettleMillis is how long a doubtful status must last to be believed.
	SettleMillis int64 `json:"settleMillis,omitempty"`
	// Unconfirmed has the paths at which the pod may not have the stamp's value. For those, the
	// target is compared with the pod itself. Each has a digest of the pod's and the template's
	// value before the change, or is empty if those are not known. For the stamp's own path, see [Draft.Announce].
	Unconfirmed map[string]string `json:"unconfirmed,omitempty"`
	// Containers is by name. The name "(pod)" has the resize of spec.resources.
	Containers map[string]*Entry `json:"containers,omitempty"`
	Drain      *Drain            `json:"drain,omitempty"`
	Pull       *Pull             `json:"pull,omitempty"`
	Refusal    *Refusal          `json:"refusal,omitempty"`
	Pauses     *Pauses           `json:"pauses,omitempty"`
	// Question is the one that the kubelet has been asked since the last write that concerns a container or the drain.
	Question ack.Question `json:"question,omitempty"`
	// Verdicts is for readers that have no target.
	Verdicts Verdicts `json:"verdicts,omitempty"`
}

// Verdicts has the phase that the target gives to a stuck resize or a refusal, where that is not the default.
type Verdicts map[api.Reason]api.Phase

// An Entry is one container's part of a [Progress].
type Entry struct {
	// Planned counts the finished restarts that updates caused.
	Planned int32 `json:"planned,omitempty"`
	// Updated says that the latest update restarted it.
	Updated bool `json:"updated,omitempty"`
	// Image is the template's image that was last applied, while the stamp is ahead of that.
	Image string `json:"image,omitempty"`
	// RestartOwed says that the stamp's request to restart has not been carried out.
	RestartOwed bool `json:"restartOwed,omitempty"`

	Env     *Env         `json:"env,omitempty"`
	Resize  *Resize      `json:"resize,omitempty"`
	Restart *OpenRestart `json:"restart,omitempty"`
	Seen    *Seen        `json:"seen,omitempty"`

	CPUIncrease    *LimitIncrease `json:"cpuRaise,omitempty"`
	MemoryIncrease *LimitIncrease `json:"memoryRaise,omitempty"`
}

// Resize is written ahead of a resize, which can carry no annotation itself.
type Resize struct {
	// From is a digest of the resources before. While the spec matches it, nothing was sent.
	// They include a pod-level limit that the container inherits and restarts for.
	From     string `json:"from,omitempty"`
	Restarts bool   `json:"restarts,omitempty"`
	// Superseded says that it replaced a resize that the kubelet had not finished.
	Superseded bool `json:"superseded,omitempty"`
}

// Drain is present while the gate is closed for a restart.
type Drain struct {
	// Until is the end of the grace period. It is nil until the close is acknowledged.
	Until *time.Time `json:"until,omitempty"`
}

// Pull is written before a pulling pod is made, so that whoever resumes can remove it.
type Pull struct {
	// Images holds digests of the names.
	Images []string `json:"images"`
	Done   bool     `json:"done,omitempty"`
	// Failure is set from a failed pull until the next try.
	Failure *Failure `json:"failure,omitempty"`
}

// Refusal remembers that the server did not take a write.
type Refusal struct {
	// Target is a digest of the target that it holds for.
	Target string `json:"target"`
	Resize bool   `json:"resize,omitempty"`
	Failure
}

// Failure is a reason code with the server's or the kubelet's message.
type Failure struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// NewFailure cuts the message short, so that the record stays small.
func NewFailure(reason, message string, since time.Time) Failure {
	return Failure{Reason: reason, Message: shortened(message, 1024), Since: since}
}

func shortened(message string, limit int) string {
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit], "") + "…"
}

func (p *Progress) validate() error {
	if p.State != Done && p.State != Updating && p.State != Disrupting {
		return corrupt("%.80q is not a state", p.State)
	}
	for name, c := range p.Containers {
		if c == nil {
			return corrupt("container %.80q is null", name)
		}
	}
	if p.Pauses != nil && p.Pauses.Waiting != nil {
		if err := ValidatePoint(p.Pauses.Waiting.Point); err != nil {
			return corrupt("%w", err)
		}
	}
	for _, phase := range p.Verdicts {
		if phase != outcome.Stalled && phase != outcome.NeedsRecreate && phase != outcome.BlockedByPolicy {
			return corrupt("%.80q is not a verdict", phase)
		}
	}
	if p.State == Done && p.listsWork() {
		return corrupt("it is done, yet it lists work")
	}
	return nil
}

// listsWork reports whether the record holds more than history.
func (p *Progress) listsWork() bool {
	for _, c := range p.Containers {
		if *c != (Entry{Planned: c.Planned, Updated: c.Updated}) {
			return true
		}
	}
	return len(p.Unconfirmed) > 0 || p.Drain != nil || p.Pull != nil || p.Refusal != nil || p.Pauses != nil
}

// sumUp returns the state that the rest of the record amounts to.
func (p *Progress) sumUp() State {
	disrupting := p.Drain != nil
	for _, c := range p.Containers {
		disrupting = disrupting || c.Restart != nil
	}
	switch {
	case disrupting:
		return Disrupting
	case p.listsWork():
		return Updating
	}
	return Done
}

// Encode returns the annotation's text, which is empty if nothing is worth keeping.
func (p Progress) Encode() string {
	p.Version, p.State, p.Containers = progressVersion, p.sumUp(), maps.Clone(p.Containers)
	maps.DeleteFunc(p.Containers, func(_ string, c *Entry) bool { return *c == Entry{} })
	switch {
	case p.State != Done:
		return encode(p)
	case len(p.Containers) == 0:
		return ""
	}
	return encode(Progress{Version: progressVersion, State: Done, Containers: p.Containers})
}
