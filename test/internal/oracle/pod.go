//go:build linux

package oracle

import (
	"context"
	"flag"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/rig"
)

var timelines = flag.Bool("timelines", false, "log the whole timeline of every pod, with or without a fault")

// A Pod is one pod with its controller and its judge. Both act only inside [Pod.Run], on the
// caller's goroutine. After its first fault a pod does nothing more, since what follows a fault
// says little.
type Pod struct {
	Traits
	// Spec is the present target.
	Spec Spec
	// Latest is the last version that the watch has brought.
	Latest *corev1.Pod
	// Status and Err are the controller's last answer for the present target.
	Status inplace.Status
	Err    error
	// BackOff is the longest that the kubelet has made a container of this pod wait for a start.
	BackOff time.Duration
	// Reconcile is the controller's pass. By default it is the updater's.
	Reconcile func(context.Context, *inplace.Updater, *corev1.Pod, *inplace.Target) (inplace.Result, error)

	t       testing.TB
	world   *World
	log     timeline
	journal string
	notices chan notice
	changes chan *corev1.Pod
	// recent has the last few versions, for the stale replica.
	recent []*corev1.Pod
	target *inplace.Target
	writes *recorder
	due    time.Time
	passes int
	// progressed is when the spec or Ready last changed, or a sound process started or stopped.
	progressed time.Time
	faulted    bool
	judge
}

// Create makes a pod, which is deleted when t ends.
func (w *World) Create(t testing.TB, name string, traits Traits, spec Spec) *Pod {
	t.Helper()
	p := &Pod{Traits: traits, Spec: spec, t: t, world: w, notices: make(chan notice, 1024), changes: make(chan *corev1.Pod, 1024)}
	p.Reconcile = func(ctx context.Context, u *inplace.Updater, pod *corev1.Pod, target *inplace.Target) (inplace.Result, error) {
		return u.Reconcile(ctx, pod, target)
	}
	p.judge = newJudge(spec)
	p.openJournal(name)
	template := p.retarget()
	pod, err := p.target.Stamp(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
	require.NoError(t, err)
	if pod.Name = name; !traits.Gated {
		pod.Spec.ReadinessGates = nil
	}
	p.Latest, err = w.Pods.Create(w.Ctx, pod, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, w.Pods.Delete(context.Background(), name, *metav1.NewDeleteOptions(0))) })
	p.recent, p.due = []*corev1.Pod{p.Latest}, time.Now()
	p.writes = &recorder{AdapterWithPatch: w.Adapter, log: &p.log, traits: traits, last: p.Latest, restarted: map[string]bool{}}
	p.log.add("target", "%s", spec)
	if *timelines {
		t.Cleanup(func() { t.Logf("%s %+v\n%s", name, traits, merged(time.Time{}, &p.log, &w.kubelet)) })
	}

	watch, err := w.Pods.Watch(w.Ctx, metav1.SingleObject(p.Latest.ObjectMeta))
	require.NoError(t, err)
	t.Cleanup(watch.Stop)
	go func() {
		defer close(p.changes)
		for event := range watch.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				p.log.update("status", describe(pod))
				p.changes <- pod
			}
		}
	}()
	return p
}

// Start is [World.Create], and returns once the pod is Ready.
func (w *World) Start(t testing.TB, name string, traits Traits, spec Spec) *Pod {
	t.Helper()
	p := w.Create(t, name, traits, spec)
	p.Await("the new pod to be Ready", func() bool { return rig.IsReady(p.Latest) })
	return p
}

func (p *Pod) retarget() *corev1.PodTemplateSpec {
	template := p.template(p.Spec, p.journal)
	var err error
	p.target, err = inplace.NewTarget(template, inplace.TargetOptions{StaleEnv: inplace.StaleEnvRestart})
	require.NoError(p.t, err)
	return template
}

// Aim sets a new target, whatever became of the last.
func (p *Pod) Aim(spec Spec) {
	p.recheck()
	if p.aimed && !p.done {
		p.world.count("targets left before Done")
	}
	p.log.add("target", "%s", spec)
	p.expect(spec)
	p.Spec, p.Status, p.Err, p.due = spec, inplace.Status{}, nil, time.Now()
	p.retarget()
}

// Faulted reports whether the oracle has found a fault in this pod.
func (p *Pod) Faulted() bool { return p.faulted }

// Run is the controller's loop, for at most d. It reconciles only when the pod changes or a result
// asks for it, so a missing requeue shows as a stuck pod. It reports whether until said yes.
// A nil until never does.
func (p *Pod) Run(d time.Duration, until func() bool) bool {
	for end := time.Now().Add(d); !p.faulted; {
		if until != nil && until() {
			return true
		}
		if !time.Now().Before(end) {
			break
		}
		wait := min(time.Until(end), 500*time.Millisecond)
		if !p.due.IsZero() {
			wait = min(wait, time.Until(p.due))
		}
		select {
		case n := <-p.notices:
			p.hear(n)
		case pod, open := <-p.changes:
			require.True(p.t, open, "the watch ended")
			p.see(pod)
		case <-time.After(wait):
		}
		if !p.due.IsZero() && !time.Now().Before(p.due) && len(p.changes) == 0 {
			p.pass()
		}
		p.recheck()
	}
	return false
}

func (p *Pod) see(pod *corev1.Pod) {
	if rig.IsReady(pod) && !rig.IsReady(p.Latest) {
		p.judgeReady()
	}
	if pod.Generation != p.Latest.Generation || rig.IsReady(pod) != rig.IsReady(p.Latest) {
		p.progressed = time.Now()
	}
	p.Latest, p.due, p.BackOff = pod, time.Now(), max(p.BackOff, backOffOf(pod))
	p.recent = append(p.recent[max(0, len(p.recent)-5):], pod)
}

// pass reconciles. Every other time the stale replica does so too, at once and from a version up to five behind.
func (p *Pod) pass() {
	reconcile := func(who string, pod *corev1.Pod, stale bool) (inplace.Result, error) {
		updater := inplace.NewUpdater(p.writes.as(who, pod, stale), p.world.Options)
		result, err := p.Reconcile(p.world.Ctx, updater, pod, p.target)
		if err != nil {
			p.world.count(Errors)
			p.log.update(who, "error: "+err.Error())
		} else {
			p.log.update(who, result.String())
		}
		return result, err
	}
	var replica sync.WaitGroup
	var second inplace.Result
	var secondErr error
	if p.passes++; p.StaleReplica && p.passes%2 == 0 {
		replica.Add(1)
		go func() {
			defer replica.Done()
			// Some of its reads after a conflict are stale too, as from a cache.
			second, secondErr = reconcile("replica", p.recent[p.passes/2%len(p.recent)], p.passes%8 < 4)
		}()
	}
	first, err := reconcile("updater", p.Latest, false)
	replica.Wait()

	p.Err, p.due = err, time.Time{}
	if err != nil {
		p.due = time.Now().Add(time.Second)
	} else if first.RequeueAfter > 0 {
		p.due = time.Now().Add(first.RequeueAfter)
	}
	// An answer about a version that our own writes have overtaken says nothing of the node now.
	if secondErr == nil && second.Phase == inplace.Done && p.writes.seenBy(second.Pod) {
		p.judgeDone(second.Pod)
	}
	if p.writes.seenBy(first.Pod) {
		if p.Status = first.Status; err == nil && first.Phase == inplace.Done {
			p.judgeDone(first.Pod)
		}
	}
}

// Crash kills the process of a container, and reports whether one ran.
func (p *Pod) Crash(container int) bool {
	process, ok := p.truth().container(container)
	if ok = ok && process.Kill() == nil; ok {
		p.life(process.ID).doomed = true
		p.injected("container killed", process.ID)
	}
	return ok
}

// KillSandbox kills the pod's sandbox, so that the kubelet replaces every container. It reports
// whether one ran.
func (p *Pod) KillSandbox() bool {
	truth := p.truth()
	sandbox, ok := truth.sandbox()
	if ok = ok && sandbox.Kill() == nil; ok {
		for _, process := range slices.Concat(truth.Processes, p.truth().Processes) {
			p.life(process.ID).doomed = true
		}
		p.injected("sandbox killed", sandbox.ID)
		p.lostSandbox = p.injured
	}
	return ok
}

func (p *Pod) injected(what, id string) {
	p.injured = time.Now()
	p.log.add("inject", "%s: %.6s", what, id)
	p.world.count("injected: " + what)
}

// Serving returns the ID and content of a container's process, if one runs and has not been told to stop.
func (p *Pod) Serving(container int) (id, content string) {
	p.catchUp()
	if process, ok := p.truth().container(container); ok && !p.life(process.ID).told {
		return process.ID, process.Content
	}
	return "", ""
}

// Stopping reports whether a container's process has been told to stop, and still runs.
func (p *Pod) Stopping(container int) bool {
	p.catchUp()
	process, ok := p.truth().container(container)
	return ok && p.life(process.ID).told
}
