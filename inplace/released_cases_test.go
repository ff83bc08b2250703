package inplace_test

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// A pastUpdate is what a release was asked to do while its writes were recorded, in
// testdata/format-N/left. The recordings are never made again, so these inputs must stay as they are.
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
	// label and cpu are what container b has to read in the end, if it reads them.
	label, cpu string
}

// A pastStage is a target, and the result at which the next one replaced it.
type pastStage struct {
	to     []string
	phase  inplace.Phase
	reason inplace.Reason
}

func doneStage(to ...string) pastStage   { return pastStage{to, inplace.Done, ""} }
func onlyStage(to ...string) []pastStage { return []pastStage{doneStage(to...)} }

// pastUpdates has each release's updates, under its directory in testdata.
func pastUpdates() map[string]map[string]pastUpdate {
	return map[string]map[string]pastUpdate{"format-1": firstReleasesUpdates(), "format-2": secondReleasesUpdates()}
}

func firstReleasesUpdates() map[string]pastUpdate {
	done, only := doneStage, onlyStage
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

func secondReleasesUpdates() map[string]pastUpdate {
	done, only := doneStage, onlyStage
	waiting := func(reason inplace.Reason, to ...string) pastStage { return pastStage{to, inplace.Waiting, reason} }
	second, reader := a(image("2")), list(b(readsAppLabel))
	renews := inplace.TargetOptions{StaleEnv: inplace.StaleEnvRestart}
	relabelled := waiting(inplace.ReasonRestarting, b(image("2")), labels("app: x"))
	draining := waiting(inplace.ReasonDraining, second)
	return map[string]pastUpdate{
		"image":   {stages: []pastStage{done(second), done(a(image("3")))}, stops: list("a", "a")},
		"resize":  {stages: only(a(cpu("200m")))},
		"restart": {options: inplace.TargetOptions{Restart: inplace.Restart{ID: "1", Containers: list("b")}}, stages: only(), stops: list("b")},
		"agent":   {base: reader, options: inplace.TargetOptions{StaleEnv: inplace.StaleEnvAgent}, stages: only(labels("app: x")), label: "x"},
		"alias":   {stages: only(a(image("alias"))), stops: list("a")},
		"bad-tag": {stages: []pastStage{{list(a(image("bad"))), inplace.Stalled, inplace.ReasonImagePullFailed}, done(second)}, stops: list("a")},
		// The second image overtakes the first and never turns ready, so the next drain has no echo.
		"unready": {
			base: list(a(probed)), stops: list("a", "a", "a"), fewer: true,
			stages: []pastStage{
				waiting(inplace.ReasonRestarting, second), waiting(inplace.ReasonContainerNotReady, a(image("unready"))), done(a(image("3"))),
			},
		},
		// The container crashes as its image is written, so the proven one has to stay up a little.
		"proven": {stages: only(a(image("alias"))), stops: list("a")},
		// This one was recorded with Go types that show that the kubelet has yet to see the first write.
		"unseen": {
			stages: []pastStage{waiting(inplace.ReasonRestarting, second), done(a(image("3")))}, stops: list("a", "a"), fewer: true,
		},
		// The kubelet acts on the image in between after the rollback is written.
		// The rollback overtook the first image, so the label is in doubt and can cost a third restart.
		"rollback": {
			base: reader, options: renews, stages: []pastStage{relabelled, done(labels("app: z"))}, stops: list("b", "b", "b"), fewer: true, label: "z",
		},
		// The container crashes and comes back with the old label before the kubelet has seen a write.
		// At worst it restarts for each image, and once more because its label is in doubt.
		"crash": {
			base: reader, options: renews, stages: []pastStage{relabelled, done(labels("app: x"))}, stops: list("b", "b", "b"), fewer: true, label: "x",
		},
		"read-size":        {base: list(b(readsCPUOfA)), options: renews, stages: only(a(cpu("200m"))), stops: list("b"), cpu: "200"},
		"raise":            {base: limited(), stages: only(a(limits(moreCPU + ", " + moreMemory)))},
		"restarting-raise": {base: limited(a(restartsForMemory)), stages: only(a(limits(moreMemory))), stops: list("a")},
		"pauses":           {options: inplace.TargetOptions{Pauses: everyPause()}, stages: only(second), stops: list("a")},
		// The kubelet answers neither of the first two drains.
		"called-off": {stages: []pastStage{draining, done(), draining, done(), done(second)}, stops: list("a")},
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
	// Resumes is the pause that this write ends, if any.
	Resumes inplace.PausePoint `json:"resumes,omitempty"`
	// Stage counts from 1, and says that this stage's target now holds.
	Stage int `json:"stage,omitempty"`
	// Kubelet lets it do all that it can, after Seconds have passed.
	Kubelet bool `json:"kubelet,omitempty"`
	Seconds int  `json:"seconds,omitempty"`
	// Moves are all that the kubelet does, each until it has no more of that kind to do.
	Moves []fake.Move `json:"moves,omitempty"`
	// Agent names a container that an agent restarts, and Crash one that fails.
	Agent string `json:"agent,omitempty"`
	Crash string `json:"crash,omitempty"`
}

// aimAt sets the target of a stage.
func (r *rig) aimAt(u pastUpdate, stage int) {
	r.base, r.options = u.base, u.options
	first := r.aim().target
	if r.aim(u.stages[stage-1].to...); u.unstamped {
		r.target = r.target.From(first)
	}
}
