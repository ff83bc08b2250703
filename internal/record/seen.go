package record

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/podview"
)

// Proved is how many acknowledgements a container has to outlast to be the right one. The second shows
// that the sync of the first has ended. The third allows for a kubelet that restarted in between.
const Proved = 3

// Seen follows the container that status shows, from the last write that concerns it.
type Seen struct {
	ContainerID string `json:"containerID,omitempty"`
	// Acks counts the acknowledgements that have shown it. It is at least [Proved] for the right container.
	Acks int `json:"acks,omitempty"`
	// Since is when the first did, or else when it was first shown.
	Since time.Time `json:"since"`
}

// IsAcked reports whether the last write that concerns the container is known to be acknowledged.
func (c Entry) IsAcked() bool { return c.Seen != nil && c.Seen.Acks > 0 }

// IsProved reports whether the container is known to have started from the present spec.
func (c Entry) IsProved() bool { return c.Seen != nil && c.Seen.Acks >= Proved }

// Ask goes with the write that puts a question to the kubelet. The empty one says that none is out.
func (d *Draft) Ask(q ack.Question) { d.progress.Question = q }

// unsee is for a write that concerns c. No earlier question can acknowledge it.
// One to the gate is still on its way, so the drain starts over.
func (d *Draft) unsee(c *Entry) {
	if d.Drain() != nil && d.Question().IsEcho() {
		d.BeginDrain()
	}
	c.Seen, d.progress.Question = nil, ""
}

// See notes the container that status shows. acked says that the last write is acknowledged.
func (d *Draft) See(status *corev1.ContainerStatus, acked bool, now time.Time) Seen {
	c := d.container(status.Name)
	replaced := c.Seen != nil && c.Seen.ContainerID != status.ContainerID
	if replaced && c.Restart != nil {
		c.Restart.PullFailure, c.Restart.Overtaken = "", c.Restart.Overtaken && !c.IsAcked()
	}
	switch {
	case replaced && c.IsProved() && !podview.IsRunning(status):
		// Each turn of a crash loop would cost a write.
	case replaced && c.IsAcked():
		// Only a sync with the present spec can have started it.
		c.Seen = &Seen{ContainerID: status.ContainerID, Acks: Proved, Since: now}
	case acked && !c.IsAcked():
		c.Seen = &Seen{ContainerID: status.ContainerID, Acks: 1, Since: now}
	case replaced || c.Seen == nil:
		c.Seen = &Seen{ContainerID: status.ContainerID, Since: now}
	}
	return *c.Seen
}

// Credit raises the count of a container that [Draft.See] has noted.
func (d *Draft) Credit(name string, acks int) {
	if c := d.container(name); c.Seen != nil && c.Seen.Acks < acks {
		c.Seen = &Seen{ContainerID: c.Seen.ContainerID, Acks: acks, Since: c.Seen.Since}
	}
}

// ForgetSeen is for a container that nothing is awaited of.
func (d *Draft) ForgetSeen(name string) { d.container(name).Seen = nil }
