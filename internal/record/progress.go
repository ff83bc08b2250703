package record

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/podview"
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
	// value before the change, or is empty if those are not known.
	Unconfirmed map[string]string `json:"unconfirmed,omitempty"`
	// Containers is by name. From version 2, [podview.WholeName] has the resize of spec.resources.
	Containers map[string]*Container `json:"containers,omitempty"`
	Drain      *Drain                `json:"drain,omitempty"`
	Pull       *Pull                 `json:"pull,omitempty"`
	Refusal    *Refusal              `json:"refusal,omitempty"`

	// From version 2.
	Pauses *Pauses `json:"pauses,omitempty"`
}

// Container is one container's part of a [Progress].
type Container struct {
	// Planned counts the finished restarts that updates caused.
	Planned int32 `json:"planned,omitempty"`
	// Updated says that the latest update restarted it.
	Updated bool `json:"updated,omitempty"`
	// Image is the template's image that was last applied, while the stamp is ahead of that.
	Image string `json:"image,omitempty"`
	// RestartOwed says that the stamp's request to restart has not been carried out.
	RestartOwed bool `json:"restartOwed,omitempty"`

	Env      *Env      `json:"env,omitempty"`
	Resize   *Resize   `json:"resize,omitempty"`
	Restart  *Restart  `json:"restart,omitempty"`
	Settling *Settling `json:"settling,omitempty"`

	// From version 2.
	CPURaise    *Raise `json:"cpuRaise,omitempty"`
	MemoryRaise *Raise `json:"memoryRaise,omitempty"`
}

// Resize is written ahead of a resize, which can carry no annotation itself.
type Resize struct {
	// From is a digest of the resources before. While the spec matches it, nothing was sent.
	From     string `json:"from,omitempty"`
	Restarts bool   `json:"restarts,omitempty"`
	// Superseded says that it replaced a resize that the kubelet had not finished.
	Superseded bool `json:"superseded,omitempty"`
}

// Restart describes a container as it was before the writes that restart it.
type Restart struct {
	// ContainerID, ImageID and Count are from before the first write.
	ContainerID string `json:"containerID,omitempty"`
	ImageID     string `json:"imageID,omitempty"`
	Count       int32  `json:"count,omitempty"`
	// Writes counts the writes; each causes at most one restart.
	Writes int32 `json:"writes"`
	// LastID is the container's ID before the last write of an image, if that is not ContainerID.
	LastID string `json:"lastID,omitempty"`
	// Before is the spec's image before the last change of it, and Applied the template's.
	Before  string `json:"before,omitempty"`
	Applied string `json:"applied,omitempty"`
	// Earlier has the spec's images before that, the first one first, at most MaxEarlier.
	Earlier []string `json:"earlier,omitempty"`
	// Agent says that the restart is left to someone else.
	Agent bool `json:"agent,omitempty"`
	// Foreign says that someone else wrote the image. It is waited for, with no drain.
	Foreign bool `json:"foreign,omitempty"`

	// From version 2.
	Values ValuesByImage `json:"values,omitempty"`
	Evidence
}

// Evidence is what is known of a restart that the pod's status will not go on showing. A new
// image starts it anew, but for PodIP.
type Evidence struct {
	// Arrived says that the container has been proven to run the present spec.
	Arrived bool `json:"arrived,omitempty"`
	// PullFailure has the kubelet's words on why it cannot pull the present image, and UnpulledID the
	// ID that the status had then.
	PullFailure string `json:"pullFailure,omitempty"`
	UnpulledID  string `json:"unpulledID,omitempty"`
	// AfterFailedPull says that the last write replaced an image which the kubelet could not pull.
	AfterFailedPull bool `json:"afterFailedPull,omitempty"`
	// LastCount is the restart count ahead of the last image, if that is not Count.
	LastCount int32 `json:"lastCount,omitempty"`
	// Unseen says that the second write came before the kubelet showed that it had seen the first.
	Unseen bool `json:"unseen,omitempty"`
	// PodIP is the pod's address as an image was written, if the container reads a value which has
	// changed. A new sandbox mostly has another.
	PodIP string `json:"podIP,omitempty"`
}

// MaxEarlier bounds [Restart.Earlier].
const MaxEarlier = 4

// Settling says since when a doubtful status has looked the same.
type Settling struct {
	Status string    `json:"status"`
	Since  time.Time `json:"since"`

	// From version 2. Syncs counts the syncs of the kubelet that are known to have begun with the present
	// spec, and with the container ContainerID. Asked is the gate's status whose echo will prove another.
	ContainerID string                 `json:"containerID,omitempty"`
	Syncs       int                    `json:"syncs,omitempty"`
	Asked       corev1.ConditionStatus `json:"asked,omitempty"`
}

// Drain is present while the gate is closed for a restart.
type Drain struct {
	// Unsure says that Ready may turn True again before the kubelet has seen the gate close.
	Unsure bool `json:"unsure,omitempty"`
	// Until is the end of the grace period, once that has begun.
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
		if err := p.Pauses.Waiting.Point.Validate(); err != nil {
			return corrupt("%w", err)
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
		if *c != (Container{Planned: c.Planned, Updated: c.Updated}) {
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

// leastVersion returns the oldest version that has every field in use, so that an earlier release
// can go on with most updates.
func (p *Progress) leastVersion() int {
	if whole := p.Containers[podview.WholeName]; p.Pauses != nil || whole != nil && *whole != (Container{}) {
		return progressVersion
	}
	for _, c := range p.Containers {
		proves := c.Settling != nil && *c.Settling != Settling{Status: c.Settling.Status, Since: c.Settling.Since}
		recalls := c.Restart != nil && (c.Restart.Evidence != Evidence{} || len(c.Restart.Values) > 0)
		if proves || recalls || c.Env != nil && c.Env.Changed != Once || c.CPURaise != nil || c.MemoryRaise != nil {
			return progressVersion
		}
	}
	return Version
}

// Encode returns the annotation's text, which is empty if nothing is worth keeping.
func (p Progress) Encode() string {
	p.Version, p.State, p.Containers = p.leastVersion(), p.sumUp(), maps.Clone(p.Containers)
	maps.DeleteFunc(p.Containers, func(_ string, c *Container) bool { return *c == Container{} })
	switch {
	case p.State != Done:
		return encode(p)
	case len(p.Containers) == 0:
		return ""
	}
	return encode(Progress{Version: Version, State: Done, Containers: p.Containers})
}
