package simulation

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// envHistory tells whether anyone who sees only the API can know which values the reader has.
// It begins anew whenever the pod is done.
type envHistory struct {
	// changed says that a value which it reads has been written, and shown is the reader's ID in
	// the pod's status at the last such write.
	changed bool
	shown   string
	// unplanned says that its latest start was not one that a write asked for, or that two had.
	unplanned bool
	// images has those that its spec has had, and returned says that the last is there for a
	// second time: the kubelet may then have started it for the first.
	images   []string
	returned bool
}

func (w *world) noteEnvWrite(pod, old *corev1.Pod) {
	h := &w.history.env
	// A reader that is in doubt about one change stays so through the next.
	if !maps.Equal(w.envIn(pod), w.envIn(old)) && !w.envInDoubt() {
		h.changed, h.shown = true, statusOf(old, w.reader).ContainerID
	}
	if image, was := specOf(pod, w.reader).Image, specOf(old, w.reader).Image; image != was {
		h.images = append(h.images, was)
		h.returned = slices.Contains(h.images, image)
	}
}

func (w *world) noteReaderStart(cause fake.Cause) {
	w.history.env.unplanned = cause == fake.CauseCrash || cause == fake.CauseCreation || w.history.env.returned
}

// envIn returns what the reader would find if it started from this version of the pod.
func (w *world) envIn(pod *corev1.Pod) map[string]string {
	return w.envOf(pod.Labels["label"], specOf(pod, "a").Resources)
}

// envInDoubt reports whether the reader came up after the status last showed it ahead of a
// change, and with nothing to say on which side of that change.
func (w *world) envInDoubt() bool {
	h := w.history.env
	return h.changed && w.truth(w.reader).ID != h.shown && (h.unplanned || h.returned)
}

// envWouldBeStale reports whether writing the last target would leave the reader with other values.
func (w *world) envWouldBeStale(pod *corev1.Pod) bool {
	reader, want := w.truth(w.reader), w.last().env(w.setup)
	if !reader.Running && !maps.Equal(w.envIn(pod), want) {
		// It may start at any moment, and so before the write.
		return true
	}
	return reader.ID != "" && !maps.Equal(w.readBy(reader), want)
}

// agentRestarts plays a node agent, which restarts a container whose env is stale once the pod
// is drained. It goes by what the kubelet has allocated, and so by what a restart would bring.
func (w *world) agentRestarts() bool {
	if w.staleEnv != inplace.StaleEnvAgent || !w.readsLabel && !w.readsCPU {
		return false
	}
	pod, a, reader := w.read(), w.truth("a"), w.truth(w.reader)
	fresh := maps.Equal(w.readBy(reader), w.envOf(pod.Labels["label"], a.Resources))
	if !a.Running || !reader.Running || reader.Stopping || fresh || condition.IsTrue(pod, inplace.DefaultGate) {
		return false
	}
	w.logf("the agent restarts %s", w.reader)
	return w.crash(w.reader) == nil
}

// settingsLackDigest reports whether new settings may ask for a restart that no digest allows.
func (w *world) settingsLackDigest(pod *corev1.Pod) bool {
	return w.checksummed && slices.ContainsFunc(w.containersOf(workload), func(name string) bool { return hasForeignDigest(pod, name) })
}
