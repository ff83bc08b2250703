package sequence

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// A Kind is what an action does.
type Kind int

const (
	// Wait sends nothing until the pod changes, or the status's RequeueAfter has passed.
	Wait Kind = iota
	// Save writes only the progress record.
	Save
	// CloseGate gives the target's readiness gate [Action.GateStatus], with the record.
	CloseGate
	// OpenGates sets [Action.Gates] True, with the record.
	OpenGates
	// Ask puts the record's question to the kubelet by a toleration, with the record.
	Ask
	// Pull asks the caller's Puller for [Action.Images]. Its answer goes to [AfterPull].
	Pull
	// Resize sends [Action.Resizes]. It carries no record, so a Save comes first.
	Resize
	// Commit writes [Action.Values], with the record.
	Commit
)

// An Action is the next thing to do for a pod.
type Action struct {
	Kind Kind
	// Status and Plan are where the pod stands before the action.
	Status api.Status
	Plan   api.Plan
	// Record is the progress record as it is to be afterwards.
	Record record.Record
	// DryRun, for a Resize or a Commit, only asks whether the server would take it.
	DryRun bool
	// EndsPull says that the Puller has to remove what it has made.
	EndsPull bool
	// InDoubt says that the kubelet's generation could have changed the choice.
	InDoubt bool
	// Last says that the pass ends once the action is done, and Err what error it ends with.
	Last bool
	Err  error

	// GateStatus is False or Unknown.
	GateStatus corev1.ConditionStatus
	Gates      []corev1.PodConditionType
	// Images is by container name.
	Images  map[string]string
	Resizes []*plan.ContainerWork
	Values  Values
	// Batch has the containers that a commit replaces.
	Batch []*plan.ContainerWork
}

// Values is what a commit writes to the pod itself.
type Values struct {
	Stamp string
	// In Labels and Annotations, a nil value removes its key.
	Labels, Annotations map[string]*string
	Tolerations         []corev1.Toleration
	Deadline            int64
	// Images has the containers that get their NewImage.
	Images []*plan.ContainerWork
}

func (a Action) last(err error) Action {
	a.Last, a.Err = true, errors.Join(err, a.Err)
	return a
}

// A chooser makes one action. Its draft is the record that goes with that action.
type chooser struct {
	*State
	options *target.Options
	draft   record.Draft
	// inDoubt and asks begin as those of the facts.
	inDoubt, asks bool
}

func (s *State) chooser(from *record.Record) *chooser {
	draft := from.Edit()
	draft.LeavePause()
	if !s.Target.IsNone {
		draft.NoteVerdicts(s.Target.Options.Verdicts())
	}
	return &chooser{State: s, options: &s.Target.Options, draft: draft, inDoubt: s.Facts.InDoubt, asks: s.Facts.Asks}
}

func (c *chooser) action(kind Kind, status api.Status) Action {
	return Action{
		Kind: kind, Status: status, Plan: c.Plan, Record: c.draft.Record, InDoubt: c.inDoubt,
		EndsPull: kind != Wait && !c.KeepPull && c.draft.EndsPull(&c.Stored),
	}
}

// saveOrWait writes the record first if it differs from the stored one. History is not written again for its version.
func (c *chooser) saveOrWait(status api.Status) Action {
	if !c.recordIsStored() && (c.Stored.State() != record.Done || c.draft.Encode() != c.Stored.Encode()) {
		return c.action(Save, outcome.Worst(status, c.pending("the record is about to be written")))
	}
	return c.action(Wait, status)
}

func (c *chooser) openGates(status api.Status, gates []corev1.PodConditionType) Action {
	action := c.action(OpenGates, outcome.Worst(status, c.pending("the gate is about to be opened")))
	action.Gates = gates
	return action
}

func (c *chooser) recordIsStored() bool {
	return c.draft.Encode() == c.Pod.Annotations[c.Target.Keys.Progress]
}

// beginWait starts the clock on a wait for the kubelet.
func (c *chooser) beginWait(limit time.Duration) {
	c.draft.BeginWait(c.Now, limit, c.options.SettlePeriod)
}

// beginUpdate is for what may be the first write of an update.
func (c *chooser) beginUpdate() {
	if c.Stored.State() == record.Done {
		c.draft.ForgetLastUpdate(c.Pod)
	}
}
