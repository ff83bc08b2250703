package kruise

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// deadline is inplace's default, and holds until the updater's first write sets the target's.
const deadline = target.DefaultDeadline

// TakeOver returns the write that replaces Kruise's records on a pod with ours. It changes only
// annotations. current is the target for the revision that the pod's label names, which need not
// be the workload's newest.
//
// The write is nil for a pod that has ended, and for one that has a stamp and no record of
// Kruise's, so it can be asked for before every reconcile. A pod that Kruise has updated since it
// was stamped is taken over afresh.
func TakeOver(pod *corev1.Pod, current *inplace.Target, now time.Time) (*inplace.Write, error) {
	if pod == nil {
		return nil, target.ErrNilPod
	}
	if current == nil {
		// Only a Control may do without. The zero target is refused in the words that fit.
		current = &inplace.Target{}
	}
	return takeOver(pod, current, now)
}

func takeOver(pod *corev1.Pod, current *inplace.Target, now time.Time) (*inplace.Write, error) {
	if hasAny(pod, record.KeysOf("").Stamp) && !hasRecords(pod) || podview.HasEnded(pod) {
		return nil, nil
	}
	patch, err := translate(pod, current, now)
	if err != nil {
		return nil, fmt.Errorf("taking over pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return patch.write(pod)
}

// translate leaves the pod with no stamp if current is nil. The record then says that work is owed,
// but not which.
func translate(pod *corev1.Pod, current *inplace.Target, now time.Time) (patch annotationPatch, err error) {
	t := &takeover{pod: pod, now: now.UTC().Truncate(time.Millisecond), progress: &record.Draft{}}
	t.gate = podview.GateStatus(pod, inplace.DefaultGate)
	if current == nil {
		t.stamp = valuesOf(pod)
	} else if err := t.aimAt(current); err != nil {
		return nil, err
	}
	if t.records, err = readRecords(pod); err != nil {
		return nil, err
	}
	patch = withoutKruise(pod)
	return patch, t.addTo(patch)
}

// A takeover translates Kruise's records. The stamp is the current revision's, and the progress
// record says where the pod falls short of it.
type takeover struct {
	*records
	pod *corev1.Pod
	now time.Time
	// gate is the status of Kruise's readiness condition, or empty.
	gate      corev1.ConditionStatus
	stamp     *record.Stamp
	stampText string
	progress  *record.Draft
}

func (t *takeover) aimAt(current *inplace.Target) error {
	// Stamping an empty pod shows the target's stamp, owner and gate.
	sample, err := current.Stamp(&corev1.Pod{})
	if err != nil {
		return err
	}
	key := record.KeysOf("").Stamp
	switch t.stampText = sample.Annotations[key]; {
	case t.stampText == "":
		return errors.New("the target has an Owner, and Kruise's records are the workload's: use inplace.Adopt")
	case !podview.HasGate(sample, inplace.DefaultGate) && t.gate == corev1.ConditionFalse:
		return fmt.Errorf("the target has another gate or none, so nothing would open %s", inplace.DefaultGate)
	}
	t.stamp, err = record.ReadStamp(key, t.stampText)
	return err
}

// valuesOf stands in for the stamp of a revision that is not at hand.
func valuesOf(pod *corev1.Pod) *record.Stamp {
	stamp := &record.Stamp{}
	stamp.Images, stamp.Resources = map[string]string{}, map[string]record.Resources{}
	for _, c := range containersOf(pod) {
		stamp.Images[c.Name], stamp.Resources[c.Name] = c.Image, record.ResourcesOf(c.Amounts())
	}
	return stamp
}

func (t *takeover) addTo(patch annotationPatch) error {
	keys := record.KeysOf("")
	ours, err := record.Read(t.pod.Annotations, keys.Progress)
	if text, stamped := t.pod.Annotations[keys.Stamp]; stamped && err == nil {
		_, err = record.ReadStamp(keys.Stamp, text)
	}
	switch {
	case err != nil:
		return err
	case ours.Open() && t.pending():
		return errors.New("both Kruise and podupdate have work left on it: only one of them may update a pod")
	case ours.Open():
		// Kruise's record is from before this update of ours.
		return nil
	}
	t.progress.InheritHistory(&ours)
	if t.stampText != "" {
		t.noteOwed()
	} else if t.pending() {
		t.progress.Announce(keys.Stamp)
	}
	t.noteInFlight()
	t.noteDrain()
	if t.progress.Open() {
		t.progress.BeginWait(t.now, deadline, 0)
	}
	patch[keys.Stamp] = t.stampText
	patch.remove(t.pod, keys.Progress)
	if text := t.progress.Encode(); len(text) > record.MaxBytes {
		return fmt.Errorf("the work that is left takes %d bytes to record; the limit is %d", len(text), record.MaxBytes)
	} else if text != "" {
		patch[keys.Progress] = text
	}
	return nil
}

// noteDrain carries on Kruise's drain, so that the pod gets what is left of its grace period and
// no second one.
func (t *takeover) noteDrain() {
	if t.gate != corev1.ConditionFalse || !t.progress.Open() {
		return
	}
	until := t.now
	if t.grace != nil {
		if began := t.state.Began; !began.IsZero() && began.Before(until) {
			until = began.UTC()
		}
		until = until.Add(time.Duration(t.grace.Seconds) * time.Second)
	}
	if !until.After(t.now) {
		// Any time that has passed will do, and this one has on every replica's clock.
		until = t.now.Add(-deadline)
	}
	t.progress.BeginDrain()
	t.progress.BeginGrace(until)
}
