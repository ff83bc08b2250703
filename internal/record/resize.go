package record

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/podview"
)

// AskResize is written ahead of a resize, which can carry no annotation itself. acked is as for [Draft.AskRestart].
func (d *Draft) AskResize(status *corev1.ContainerStatus, from, to podview.Amounts, restarts, acked bool) {
	c := d.container(status.Name)
	superseded := c.Resize != nil
	c.Resize = &Resize{From: from.Digest(), Restarts: restarts, Superseded: superseded}
	for _, resized := range d.progress.Containers {
		// The kubelet judges a pod's resizes as one, so what it has said of any of them is out of date.
		if resized.Resize != nil {
			d.unsee(resized)
		}
	}
	switch {
	case restarts:
		d.AskRestart(status, "", acked)
	case superseded && d.Drain() == nil && to.ShownIn(status):
		// This undoes a resize that the kubelet never took up, and with it the restart.
		c.Restart = nil
	}
}

// AwaitResize waits for a resize that someone else has sent.
func (d *Draft) AwaitResize(name string, restarts bool) {
	d.container(name).Resize = &Resize{Restarts: restarts}
}

// ResizeUnsent takes back an intent that was recorded but not carried out. If the resize is still
// wanted, [Draft.AskResize] gives the same record again, and no write is needed for that.
func (d *Draft) ResizeUnsent(name string) {
	c := d.container(name)
	if c.Resize.Restarts {
		c.takeBackWrite()
	}
	if c.Resize.Superseded {
		// The resize before it was sent, and is still awaited.
		c.Resize = &Resize{Superseded: true}
	} else {
		c.Resize, d.unsent = nil, true
		for _, limit := range podview.Limits() {
			d.AimIncrease(name, limit, "")
		}
	}
}

// Resized says that the container has the amounts in its spec. One that has no node has yet to start
// with them, so it is watched as if it had been restarted, if it is one that stays up.
func (d *Draft) Resized(resized podview.Container, status *corev1.ContainerStatus) {
	c, staysUp := d.container(status.Name), !resized.RunsOnce() && !resized.IsPodLevel()
	c.Resize, c.Updated = nil, c.Updated || staysUp && !podview.IsRunning(status)
	if c.Restart == nil {
		c.Seen = nil
	}
}
