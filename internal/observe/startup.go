package observe

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
)

// From 1.35, a container that replaces a running one is shown as started, and so as ready, until its
// startup probe next takes a turn (kubernetes/kubernetes#141155). So such a status is believed only if
// the kubelet still shows it when it is asked a whole period of the probe later.

// mayInheritStart reports whether status may say of c what was true of the container before it. The
// kubelet shows one that an agent has stopped as exited, which leaves nothing to inherit.
func (o *observer) mayInheritStart(c podview.Container) bool {
	return c.StartupProbe != nil && !o.options.TrustStarted && !o.entry(c).Restart.Agent
}

// awaitStartupProbe adds that doubt to the judgement of a restart whose container runs.
func (o *observer) awaitStartupProbe(c podview.Container, status *corev1.ContainerStatus, restart Restart, waiting outcome.Status) (Restart, outcome.Status) {
	const defaultPeriodSeconds = 10
	period := time.Duration(cmp.Or(c.StartupProbe.PeriodSeconds, defaultPeriodSeconds)) * time.Second
	timer, hadItsTurn := o.settling(c, o.shownSince(c, status), period)
	restart.Starting = true
	switch {
	case !ptr.Deref(status.Started, true):
		restart.SyncsLeft, waiting = 0, o.waiting(reason.ContainerNotReady, "container "+c.Name+" has not passed its startup probe").Or(waiting)
	case !hadItsTurn:
		restart.SyncsLeft, waiting = 0, timer.Or(waiting)
	case restart.Stage == Arrived:
		var proof Restart
		proof, waiting = o.prove(c, status, doubt{withoutProof: period})
		restart.SyncsLeft = proof.SyncsLeft
	}
	return restart, waiting
}
