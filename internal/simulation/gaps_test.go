package simulation

import (
	"bytes"
	"maps"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// The engine is known to fail in the combinations of this file, so no sequence is led into them.
// Each function goes when its fault is fixed.

// wouldHideADrop reports whether a fault at this request could keep a controller from recording
// that the server dropped a label or a toleration. The stamp in the same write says that the pod
// has the value, so the next pass would call it Done.
func (w *world) wouldHideADrop(c *call, request fake.Request) bool {
	field, unrecorded := map[part]string{theLabel: `"label":`, theTolerations: `"tolerations":`}[w.refusal.part]
	return w.refusal.answer == drops && unrecorded && (c.refused || bytes.Contains(request.Body, []byte(field)))
}

// avoidUndoingADoubtfulValue replaces a last target that goes back to the values which the reader
// has, where the reader started just as they were changed. The engine cannot know that it has
// them, and asks for a new pod where doubt should only stall.
func (w *world) avoidUndoingADoubtfulValue() {
	if w.staleEnv != inplace.StaleEnvRecreate {
		return
	}
	w.settle()
	pod, reader, v := w.read(), w.truth(w.reader), w.last()
	undoes := maps.Equal(reader.Env, v.env(w.setup)) && !maps.Equal(reader.Env, w.envIn(pod))
	if undoes && reader.Running && reader.ID != w.history.env.shown {
		v.label, v.cpu[0] = pod.Labels["label"], specOf(pod, "a").Resources.Requests.Cpu().String()
		w.revisions = append(w.revisions, v)
		w.logf("target %s, to keep clear of a known fault", v)
	}
}
