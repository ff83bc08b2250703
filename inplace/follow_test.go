package inplace_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// These helpers show the updater every state that the kubelet passes through, and judge each Done
// by what truly runs.

const (
	// tick is how far the clock moves when nothing else does.
	tick   = 2 * time.Second
	probed = `readinessProbe: {exec: {command: [ready]}}`
)

// eachGating runs a test on a pod with the gate and on one without. begin starts that pod.
func eachGating(t *testing.T, test func(t *testing.T, r *rig, begin func(base ...string))) {
	for name, gated := range map[string]bool{"gate": true, "no gate": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{})
			test(t, r, func(base ...string) { r.launch(gated, base...) })
		})
	}
}

// launch is start for a pod that may lack the gate, or never become Ready.
func (r *rig) launch(gated bool, base ...string) *rig {
	r.t.Helper()
	r.base = base
	pod, err := r.aim().target.Stamp(r.newPod())
	require.NoError(r.t, err)
	if !gated {
		pod.Spec.ReadinessGates = nil
	}
	r.create(pod)
	r.reconcile()
	r.pass(time.Second)
	r.TakeRequests()
	return r
}

func (r *rig) setImage(tag string, image fake.Image) {
	require.NoError(r.t, r.Kubelet().SetImage("hub/app:"+tag, image))
}

func (r *rig) crash(name string) { require.NoError(r.t, r.Kubelet().Crash(r.key, name)) }

// inch makes one move of the kubelet, or else lets a little time pass.
func (r *rig) inch() {
	r.t.Helper()
	moved, err := r.Kubelet().Step(r.ctx, r.key)
	require.NoError(r.t, err)
	if !moved {
		r.settle() // for any other pod
		r.clock.Step(tick)
	}
}

// send goes on until the spec has changed, which the kubelet has yet to see.
func (r *rig) send() {
	r.t.Helper()
	r.untilWritten(r.inch)
}

// sendAhead is send for a kubelet that has paused: only time passes, until the updater stops waiting for it.
func (r *rig) sendAhead() {
	r.t.Helper()
	r.untilWritten(func() { r.clock.Step(5 * time.Second) })
}

// untilWritten does not count a question to the kubelet as a change.
func (r *rig) untilWritten(meanwhile func()) {
	r.t.Helper()
	spec := func() corev1.PodSpec {
		spec := r.pod().Spec
		spec.Tolerations = slices.DeleteFunc(spec.Tolerations, isQuestion)
		return spec
	}
	before := spec()
	for range 100 {
		if r.reconcile(); !equality.Semantic.DeepEqual(before, spec()) {
			return
		}
		meanwhile()
	}
	require.FailNow(r.t, "nothing is written", r.reconcile().String())
}

// beforeWriteOf runs race just ahead of the next write, other than of status, that has text in it.
func (r *rig) beforeWriteOf(text string, race func()) {
	var remove func()
	remove = r.Intercept(func(request fake.Request) error {
		if request.IsWrite() && request.Subresource != "status" && strings.Contains(string(request.Body), text) {
			remove()
			race()
		}
		return nil
	})
}

// reaches reconciles after every move of the kubelet until the result has this phase and reason.
// A verdict other than that one fails the test, since a caller acts on the first that it sees.
func (r *rig) reaches(phase inplace.Phase, reason inplace.Reason) {
	r.t.Helper()
	for range 500 {
		result := r.reconcile()
		if result.Phase == phase && result.Reason == reason {
			return
		}
		require.Contains(r.t, []inplace.Phase{inplace.Waiting, inplace.Stalled}, result.Phase, result.String())
		r.inch()
	}
	require.FailNow(r.t, "the update does not get to "+string(phase)+" "+string(reason), r.reconcile().String())
}

// finishesTruly requires that at the first Done the right containers run, and that they stay. It
// returns how long that took.
func (r *rig) finishesTruly() time.Duration {
	r.t.Helper()
	start := r.clock.Now()
	r.reaches(inplace.Done, "")
	took, ids := r.clock.Since(start), r.runsItsSpec()
	r.pass(2 * time.Minute)
	require.Equal(r.t, ids, r.runsItsSpec(), "a container was replaced after Done")
	r.expect(inplace.Done, "")
	r.requireGateOpen()
	r.restarted()
	return took
}

// runsItsSpec requires that of each container, and returns their IDs.
func (r *rig) runsItsSpec() (ids []string) {
	r.t.Helper()
	for _, c := range r.pod().Spec.Containers {
		truth := r.truth(c.Name)
		require.True(r.t, truth.Running && !truth.Stopping, "%s is down or stopping", c.Name)
		require.Equal(r.t, c.Image, truth.Image)
		require.Equal(r.t, c.Resources.Requests.Cpu().String(), truth.Resources.Requests.Cpu().String())
		for name, limit := range c.Resources.Limits {
			inForce := truth.LimitsInForce[name]
			require.Equal(r.t, limit.String(), inForce.String(), "the %s limit in force for %s", name, c.Name)
		}
		ids = append(ids, truth.ID)
	}
	return ids
}

func (r *rig) requireGateOpen() {
	r.t.Helper()
	gated := slices.Contains(r.pod().Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: inplace.DefaultGate})
	require.Equal(r.t, gated, r.gateOpen(), "the gate is closed")
}

// requireServing lets the kubelet catch up first.
func (r *rig) requireServing() {
	r.t.Helper()
	r.settle()
	require.True(r.t, r.ready(), "the pod is not Ready")
}
