package kubeblocks

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// Options returns those that keep KubeBlocks' verdicts: a size that does not fit the node stalls, an
// env var may keep an old value, no label or annotation restarts anything, an init container's image is
// written, and a request or limit that is dropped needs a new pod. Add your SameImage. Leave Policy
// alone, and see [Decision.NeedsPolicy].
func Options() inplace.TargetOptions {
	return inplace.TargetOptions{
		StuckResize:              inplace.StuckResize{Infeasible: inplace.RemedyStall},
		StaleEnv:                 inplace.StaleEnvIgnore,
		RecreateOnExtraResources: true,
		Keys:                     inplace.Keys{Live: []string{"*"}},
		Accept:                   inplace.Accept{InitNotRun: true, VolumeSize: true},
		// The revision hash covers these.
		IgnoreInitResources: true,
	}
}

// StageOf says how far pod has got towards desired. It never fails, so that one pod cannot cost a
// workload its status: where [Plan] would report a fault, the stage is NotStarted.
func StageOf(pod, desired *corev1.Pod, options inplace.TargetOptions, now time.Time) inplace.Stage {
	if pod == nil || desired == nil {
		return inplace.NotStarted
	}
	if isSettled(pod, desired, &options) {
		return inplace.Finished
	}
	t, err := targetOf(desired, options)
	if err != nil {
		return inplace.NotStarted
	}
	stage, _ := inplace.StageOf(pod, t, now)
	return cmp.Or(stage, inplace.NotStarted)
}

// TakenDown reports whether an unfinished update has the pod out of service, although it may still
// show as Ready. Plan such a pod whatever its readiness and the budget say: it takes a write to end
// the update, or to roll a bad image back.
func TakenDown(pod *corev1.Pod) bool {
	if pod == nil {
		return false
	}
	text, updated := pod.Annotations[record.KeysOf("").Progress]
	return updated && !record.SaysDone(text) && !podview.HasEnded(pod) && inplace.Unavailable(pod)
}

// A Decision is what one pass does for one pod.
type Decision struct {
	// Result has the pod's phase, and the plan of all that is left to do.
	inplace.Result
	// Write is what [Decision.Commit] sends. It is nil if this pass has nothing to send.
	Write *inplace.Write
	// Next is the pod as Write would leave it, for a caller that plans on objects. It is nil if Write is.
	Next *corev1.Pod

	step    inplace.Step
	updater *inplace.Updater
	target  *inplace.Target
	owner   string
}

// Plan decides the next write that brings pod closer to desired. The updater supplies the cluster,
// the clock and the only I/O: the kubelet lookup, and a read of the pod where [inplace.Step.WantsGeneration].
//
// A desired pod that is invalid, as with a request above its limit, is a stall and not an error.
// For a pod that is yet to be created, create Next instead of committing.
func Plan(ctx context.Context, updater *inplace.Updater, pod, desired *corev1.Pod, options inplace.TargetOptions) (Decision, error) {
	if pod == nil || desired == nil {
		return Decision{}, target.ErrNilPod
	}
	if isSettled(pod, desired, &options) && !podview.HasEnded(pod) {
		return resting(pod, inplace.UpToDate, inplace.Status{Phase: inplace.Done}), nil
	}
	t, err := targetOf(desired, options)
	if err != nil {
		return invalid(pod, err), nil
	}
	d, err := decide(ctx, updater, pod, t)
	d.owner = options.Owner
	return d, err
}

func decide(ctx context.Context, updater *inplace.Updater, pod *corev1.Pod, t *inplace.Target) (Decision, error) {
	// A patch names the version of the pod that it is for. With this UID, it lands on none.
	named := *pod
	named.UID, named.ResourceVersion = cmp.Or(pod.UID, "uncreated"), cmp.Or(pod.ResourceVersion, "1")
	step, err := updater.NextStep(ctx, &named, t)
	step.Pod = pod
	d := Decision{Result: step.Result, Write: step.Write, step: step, updater: updater, target: t}
	switch {
	case err != nil, step.Write == nil:
	case step.Write.DryRun:
		d.Next = pod.DeepCopy()
	default:
		if d.Next, err = step.Write.Preview(pod); err == nil {
			d.Next.UID, d.Next.ResourceVersion = pod.UID, pod.ResourceVersion
		}
	}
	return d, err
}

func invalid(pod *corev1.Pod, err error) Decision {
	return resting(pod, inplace.InPlace, inplace.Status{Phase: inplace.Stalled, Reason: inplace.ReasonInvalid, Message: err.Error()})
}

func resting(pod *corev1.Pod, verdict inplace.Verdict, status inplace.Status) Decision {
	return Decision{Result: inplace.Result{Status: status, Plan: inplace.Plan{Verdict: verdict}, Pod: pod}}
}

// NeedsPolicy reports whether the plan has a change that the workload's policies have a say in. The
// writes that finish an update have none. Nor has a toleration: KubeBlocks never compared those, so
// under ReCreate one that it had left out would cost every pod.
func (d Decision) NeedsPolicy() bool {
	return slices.ContainsFunc(d.Plan.Changes, func(c inplace.Change) bool {
		return c.Effect != inplace.EffectIgnored && c.Reason != inplace.ReasonAlreadySet && c.Reason != inplace.ReasonTolerationChanged
	})
}

// NeedsSwitchover reports whether this is the write that takes a serving pod down, for the restart of
// a container other than the agents. If the pod is down for an agent's image alone, it is the write that
// adds such a container. An update has one such write, even if it restarts twice.
func (d Decision) NeedsSwitchover(agents ...string) bool {
	if d.Next == nil || !slices.ContainsFunc(d.Plan.Restarts, func(name string) bool { return !slices.Contains(agents, name) }) {
		return false
	}
	// A resize carries no record, so the write before it is the one that marks the pod.
	if !inplace.Unavailable(d.Pod) {
		return inplace.Unavailable(d.Next)
	}
	agent, before := d.restartsOn(d.Pod, agents)
	_, after := d.restartsOn(d.Next, agents)
	return agent && !before && after
}

// restartsOn reports whether the pod's update has written an agent's image, and whether it has a restart
// of any other container, be it owed, under way or done. An agent's resize does not count: its record
// does not say whether an image is to follow, for which the switchover would be done already.
func (d Decision) restartsOn(pod *corev1.Pod, agents []string) (agent, other bool) {
	r, err := record.Read(pod.Annotations, record.KeysOf(d.owner).Progress)
	if err != nil || r.State() != record.Disrupting {
		return false, false
	}
	for name, c := range r.Containers() {
		if slices.Contains(agents, name) {
			agent = agent || c.Restart.ChangesImage()
		} else if c.Updated || c.Image != "" || c.RestartOwed || c.Restart != nil && c.Restart.By != record.Stranger || c.Resize != nil && c.Resize.Restarts {
			other = true
		}
	}
	return agent, other
}

// WritesMetadata reports whether this write has the desired labels and annotations. Work that one of
// them stands for, such as reloading a configuration, is due now.
func (d Decision) WritesMetadata() bool {
	return slices.ContainsFunc(d.step.Changes(), func(c inplace.Change) bool { return strings.HasPrefix(c.Path, "metadata.") })
}

func isSettled(pod, desired *corev1.Pod, options *inplace.TargetOptions) bool {
	if text, updated := pod.Annotations[record.KeysOf(options.Owner).Progress]; updated && (!podview.AllRunning(pod) || !record.SaysDone(text)) {
		return false
	}
	return len(podview.GatesToOpen(pod, cmp.Or(options.Gate, inplace.DefaultGate))) == 0 &&
		target.PodHas(pod, &corev1.PodTemplateSpec{ObjectMeta: desired.ObjectMeta, Spec: desired.Spec}, &target.Options{
			SameImage: options.SameImage, Labels: options.Labels, IgnoreResources: options.IgnoreResources, IgnoreInitResources: options.IgnoreInitResources,
		})
}

// targetOf keeps only what KubeBlocks' hash leaves out. The rest, such as the list of volumes, is built
// anew and in any order, and a target that seemed new would have a refused write sent again.
func targetOf(desired *corev1.Pod, options inplace.TargetOptions) (*inplace.Target, error) {
	inPlace := func(containers []corev1.Container) (kept []corev1.Container) {
		for _, c := range containers {
			kept = append(kept, corev1.Container{Name: c.Name, Image: c.Image, ImagePullPolicy: c.ImagePullPolicy, Resources: c.Resources, RestartPolicy: c.RestartPolicy})
		}
		return kept
	}
	t, err := inplace.NewTarget(&corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: desired.Labels, Annotations: desired.Annotations},
		Spec: corev1.PodSpec{
			InitContainers: inPlace(desired.Spec.InitContainers), Containers: inPlace(desired.Spec.Containers),
			Tolerations: desired.Spec.Tolerations, ActiveDeadlineSeconds: desired.Spec.ActiveDeadlineSeconds,
		},
	}, options)
	return t.Enforced(), err
}
