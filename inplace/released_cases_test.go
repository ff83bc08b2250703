package inplace_test

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/inplace"
)

// A pastUpdate is what the first release was asked to do while its writes were recorded, in
// testdata/format-1/left. The recordings are never made again, so these inputs must stay as they are.
type pastUpdate struct {
	base      []string
	options   inplace.TargetOptions
	unstamped bool
	// refusal answers every change of a container during the first stage.
	refusal error
	stages  []pastStage
	// stops are the planned stops of the whole update, in order. With fewer, some may not happen.
	stops []string
	fewer bool
	// label is what container b has to read in the end, if it reads one.
	label string
}

// A pastStage is a target, and the result at which the next one replaced it.
type pastStage struct {
	to     []string
	phase  inplace.Phase
	reason inplace.Reason
}

func pastUpdates() map[string]pastUpdate {
	done := func(to ...string) pastStage { return pastStage{to, inplace.Done, ""} }
	only := func(to ...string) []pastStage { return []pastStage{done(to...)} }
	second := a(image("2"))
	return map[string]pastUpdate{
		"image":   {stages: []pastStage{done(second), done(a(image("3")))}, stops: list("a", "a")},
		"pull":    {options: inplace.TargetOptions{PrePull: true}, stages: only(a(image("far"))), stops: list("a")},
		"resize":  {stages: only(a(cpu("200m")))},
		"alias":   {stages: only(a(image("alias"))), stops: list("a")},
		"restart": {options: inplace.TargetOptions{Restart: inplace.Restart{ID: "1", Containers: list("b")}}, stages: only(), stops: list("b")},
		"batches": {
			base:    list(a(restartsForCPU), b(readsAppLabel)),
			options: inplace.TargetOptions{GracePeriod: 4 * time.Second, Priorities: map[string]int{"a": 1}, StaleEnv: inplace.StaleEnvRestart},
			stages:  only(a(image("2")+", "+cpu("200m")), labels("app: x")), stops: list("a", "a", "b"), label: "x",
		},
		"agent": {
			base: list(b(readsAppLabel)), options: inplace.TargetOptions{StaleEnv: inplace.StaleEnvAgent},
			stages: only(labels("app: x")), label: "x",
		},
		"rollback": {
			base:   list(a(image("slow"))),
			stages: []pastStage{{list(second), inplace.Waiting, inplace.ReasonRestarting}, done()}, stops: list("a", "a"), fewer: true,
		},
		"refused": {
			refusal: invalid(field.Invalid(field.NewPath("spec"), "x", "no")),
			stages:  []pastStage{{list(second), inplace.Stalled, inplace.ReasonInvalid}, done(second)}, stops: list("a"),
		},
		"infeasible": {stages: []pastStage{{list(a(cpu("8"))), inplace.NeedsRecreate, inplace.ReasonResizeInfeasible}, done(a(cpu("200m")))}},
		"bad-tag":    {stages: []pastStage{{list(a(image("bad"))), inplace.Stalled, inplace.ReasonImagePullFailed}, done(second)}, stops: list("a")},
		"unstamped":  {unstamped: true, stages: only(a(image("2") + ", " + cpu("200m"))), stops: list("a")},
	}
}

// A pastEvent is one line of a recording, and has one of these groups of fields.
type pastEvent struct {
	// A write that the server took. Its body has placeholders for what the server and the node chose.
	Method      string `json:"method,omitempty"`
	Name        string `json:"name,omitempty"`
	Subresource string `json:"subresource,omitempty"`
	ContentType string `json:"contentType,omitempty"`
	Body        string `json:"body,omitempty"`
	// Stage counts from 1, and says that this stage's target now holds.
	Stage int `json:"stage,omitempty"`
	// Kubelet lets it do all that it can, after Seconds have passed.
	Kubelet bool `json:"kubelet,omitempty"`
	Seconds int  `json:"seconds,omitempty"`
	// Agent names a container that an agent restarts.
	Agent string `json:"agent,omitempty"`
}

// aimAt sets the target of a stage.
func (r *rig) aimAt(u pastUpdate, stage int) {
	r.base, r.options = u.base, u.options
	first := r.aim().target
	if r.aim(u.stages[stage-1].to...); u.unstamped {
		r.target = r.target.From(first)
	}
}
