package record

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/ack"
)

// A Record is one owner's progress record, for reading. The zero value is the empty record. What
// its methods return points into it, and must not be changed.
type Record struct {
	progress Progress
	// unsent says that a resize which was recorded has just been taken back.
	unsent bool
}

// Read decodes the annotation key. A pod without it has an empty record.
func Read(annotations map[string]string, key string) (Record, error) {
	text, ok := annotations[key]
	if !ok {
		return Record{}, nil
	}
	var p Progress
	err := decodeUpTo(progressVersion, text, &p, &p.Version)
	if err == nil {
		err = p.validate()
	}
	if err == nil && p.Version < progressVersion && p.State != Done {
		err = p.upgrade(text)
	}
	if err != nil {
		return Record{}, inAnnotation(key, err)
	}
	return Record{progress: p}, nil
}

// ProgressKeys returns the keys of every owner's record, in order.
func ProgressKeys(annotations map[string]string) (keys []string) {
	for key := range annotations {
		if IsProgressKey(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// IsDone is a cheap test for the text of a record in the state Done. Where it says no, [Read] has
// the last word.
func IsDone(text string) bool {
	return SaysDone(text) && len(text) <= MaxBytes && json.Valid([]byte(text))
}

// SaysDone is [IsDone] with no look at the history that follows the state. A fault there shows when
// the record is next read.
func SaysDone(text string) bool { return says(text, `,"state":"Done"`) }

// IsUnderWay reports whether the record that has no owner is there, and does not say Done.
func IsUnderWay(annotations map[string]string) bool {
	text, ok := annotations[progressKey]
	return ok && !SaysDone(text)
}

// SaysDisrupting is [SaysDone] for the state Disrupting.
func SaysDisrupting(text string) bool { return says(text, `,"state":"Disrupting"`) }

func says(text, state string) bool {
	rest, found := strings.CutPrefix(text, `{"version":`)
	return found && rest != "" && '0'+Version <= rest[0] && rest[0] <= '0'+progressVersion && strings.HasPrefix(rest[1:], state)
}

// Encode returns the annotation's text, which is empty if nothing is worth keeping.
func (r *Record) Encode() string { return r.progress.Encode() }

// State is as it was stored. A transition does not move it.
func (r *Record) State() State { return cmp.Or(r.progress.State, Done) }

// Open reports whether the record holds more than history.
func (r *Record) Open() bool { return r.progress.listsWork() }

// Container returns the part for name, which is empty if there is none.
func (r *Record) Container(name string) Entry {
	return ptr.Deref(r.progress.Containers[name], Entry{})
}

// Containers yields each container's part, in no order.
func (r *Record) Containers() iter.Seq2[string, Entry] {
	return func(yield func(string, Entry) bool) {
		for name, c := range r.progress.Containers {
			if !yield(name, *c) {
				return
			}
		}
	}
}

// IsEmpty reports whether the record holds nothing, not even history.
func (r *Record) IsEmpty() bool { return len(r.progress.Containers) == 0 && !r.Open() }

// Unconfirmed is [Progress.Unconfirmed].
func (r *Record) Unconfirmed() map[string]string { return r.progress.Unconfirmed }

// Drain is nil unless the gate is closed for a restart.
func (r *Record) Drain() *Drain { return r.progress.Drain }

// Pull is nil unless a pulling pod may exist, or its outcome still matters.
func (r *Record) Pull() *Pull { return r.progress.Pull }

// Refusal is nil unless the server has refused the present target.
func (r *Record) Refusal() *Refusal { return r.progress.Refusal }

// Question is [Progress.Question].
func (r *Record) Question() ack.Question { return r.progress.Question }

// Verdicts is [Progress.Verdicts].
func (r *Record) Verdicts() Verdicts { return r.progress.Verdicts }

// Since is when the present wait began, or zero.
func (r *Record) Since() time.Time { return ptr.Deref(r.progress.Since, time.Time{}) }

// Deadline is when the present wait becomes a stall, or zero.
func (r *Record) Deadline() time.Time { return ptr.Deref(r.progress.Deadline, time.Time{}) }

// IsOverdue reports whether the present wait has passed its deadline.
func (r *Record) IsOverdue(now time.Time) bool {
	return r.progress.Deadline != nil && !now.Before(*r.progress.Deadline)
}

// SettlePeriod is that of the target which began the wait, or zero.
func (r *Record) SettlePeriod() time.Duration {
	return time.Duration(r.progress.SettleMillis) * time.Millisecond
}

// LagsStamp reports whether the record lists values that the stamp has and the pod may lack. A new
// target can make those moot, but only a commit clears them.
func (r *Record) LagsStamp() bool {
	for _, c := range r.progress.Containers {
		if c.Image != "" || c.RestartOwed {
			return true
		}
	}
	return len(r.progress.Unconfirmed) > 0
}

// EndsPull reports whether writing r over stored ends the work of a pulling pod.
func (r *Record) EndsPull(stored *Record) bool {
	return stored.Pull() != nil && !reflect.DeepEqual(r.Pull(), stored.Pull())
}

// Edit returns a draft that begins as r, and shares nothing with it that a transition changes.
func (r *Record) Edit() Draft {
	p := r.progress
	p.Unconfirmed, p.Containers = maps.Clone(p.Unconfirmed), maps.Clone(p.Containers)
	p.Drain, p.Pull = clone(p.Drain), clone(p.Pull)
	for name, c := range p.Containers {
		c = clone(c)
		c.Env, c.Resize, c.Restart = clone(c.Env), clone(c.Resize), clone(c.Restart)
		p.Containers[name] = c
	}
	return Draft{Record{p, r.unsent}}
}

func clone[T Entry | Drain | Pull | Env | LimitIncrease | Resize | OpenRestart | Seen | Refusal](p *T) *T {
	if p == nil {
		return nil
	}
	return ptr.To(*p)
}
