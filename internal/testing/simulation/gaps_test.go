package simulation

import (
	"bytes"

	"github.com/podupdate/podupdate/fake"
)

// The limits in this file are stated in docs/updates.md.

// wouldHideADrop reports whether a fault at this request could keep a controller from recording
// that the server dropped a label or a toleration. The stamp in the same write says that the pod
// has the value, so the next pass would call it Done.
func (w *world) wouldHideADrop(c *call, request fake.Request) bool {
	field, unrecorded := map[part]string{theLabel: `"label":`, theTolerations: `"tolerations":`}[w.refusal.part]
	return w.refusal.answer == drops && unrecorded && (c.refused || bytes.Contains(request.Body, []byte(field)))
}

// statusIsFrozen reports whether the kubelet has stopped publishing, as those up to 1.31 do behind an
// infeasible resize. No restart can then be seen to end, and no gate moves Ready.
func (w *world) statusIsFrozen() bool {
	pod := w.read()
	return w.version == "1.30" && pod.Status.Resize == "Infeasible" && specOf(pod, "a").Resources.Requests.Cpu().String() == infeasibleCPU
}
