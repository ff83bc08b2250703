package observe

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// From 1.35, a container that replaces a running one is shown as started, and so as ready, until its
// startup probe next takes a turn (kubernetes/kubernetes#141155). So such a status is believed only if
// the kubelet still shows it when it is asked a whole period of the probe later.

// acksToStart takes two more, as the first may answer a question from before that time.
const acksToStart = record.Proved + 2

// mayInheritStart reports whether status may say of c what was true of the container before it. The
// kubelet shows one that an agent has stopped as exited, which leaves nothing to inherit.
func (o *observer) mayInheritStart(c podview.Container) bool {
	return c.StartupProbe != nil && !o.options.TrustStarted && o.entry(c).Restart.By != record.Agent
}

// awaitStartupProbe returns no wait once a container that has landed is known to have passed the probe.
func (o *observer) awaitStartupProbe(c podview.Container, status *corev1.ContainerStatus, progress RestartProgress) api.Status {
	const defaultPeriodSeconds = 10
	period := time.Duration(cmp.Or(c.StartupProbe.PeriodSeconds, defaultPeriodSeconds)) * time.Second
	if o.see(c, status); progress == Arrived {
		o.draft.Credit(c.Name, record.Proved)
	}
	if !ptr.Deref(status.Started, true) {
		if progress == Arrived {
			// Status no longer speaks of the container before.
			o.draft.Credit(c.Name, acksToStart)
		}
		return o.waiting(reason.ContainerNotReady, "container "+c.Name+" has not passed its startup probe")
	}
	_, waiting := o.outlast(c, status, acksToStart, period, period+o.settlePeriod())
	return waiting
}
