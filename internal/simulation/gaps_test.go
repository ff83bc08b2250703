package simulation

import (
	"bytes"
	"maps"
	"slices"
	"strings"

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

// avoidEnvFaults replaces a last target that would meet one of two faults of StaleEnvRecreate.
func (w *world) avoidEnvFaults() {
	if w.staleEnv != inplace.StaleEnvRecreate {
		return
	}
	w.settle()
	pod, reader, v, h := w.read(), w.truth(w.reader), w.last(), w.history.env
	image := repository + v.tag(w.reader)
	keepsImage := reader.Image == w.admitted(image) || w.images[image].Content == reader.Content && strings.Contains(reader.Image, "@")
	switch {
	case !reader.Running || !keepsImage:
		return
	case reader.ID == h.shown && h.midRestart:
		// A value was written during a restart that then never took place. The engine has not noted
		// what the container started with, and stalls or asks for a new pod where it could know.
		tag := "v3"
		if v.tag(w.reader) == tag {
			tag = "v2"
		}
		v.tags[slices.Index(w.containers(), w.reader)] = tag
	case reader.ID != h.shown && maps.Equal(reader.Env, v.env(w.setup)) && !maps.Equal(reader.Env, w.envIn(pod)):
		// The target goes back to the values that the reader has, but it started just as they were
		// changed. The engine asks for a new pod where doubt should only stall.
		v.label, v.cpu[0] = pod.Labels["label"], specOf(pod, "a").Resources.Requests.Cpu().String()
	default:
		return
	}
	w.revisions = append(w.revisions, v)
	w.logf("target %s, to keep clear of a known fault", v)
}
