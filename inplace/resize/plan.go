package resize

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/target"
)

// ErrInvalid is wrapped by the error for a request that does not suit the pod, such as one for an
// unknown container, or for a request above its limit. Nothing is written.
var ErrInvalid = errors.New("invalid resize")

// Plan is [Resizer.Resize] with no I/O. Where that would send the resize, the result is [Waiting]
// with [inplace.ReasonPending].
func Plan(pod *corev1.Pod, request Request, cluster inplace.Cluster, now time.Time) (Result, error) {
	d, err := decide(pod, request, kuberules.Cluster{Cluster: cluster}, now)
	return d.Result, err
}

// A decision is a result, and what to do about it.
type decision struct {
	Result
	// work is nil if the request did not get as far as a plan.
	work *plan.Work
	send bool
}

func decide(pod *corev1.Pod, request Request, cluster kuberules.Cluster, now time.Time) (d decision, err error) {
	if d.Pod = pod; pod == nil {
		return d, target.ErrNilPod
	}
	wanted, err := request.amountsFor(pod)
	if err != nil {
		return d, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if ended, over := podview.Ended(pod); over {
		d.Result = d.in(Refused, ended)
		return d, nil
	}
	earlier := inferRecord(pod)
	// The caller asks for this pod's size, and there is no template whose new pod it could differ from.
	options := target.Options{StaleEnv: target.StaleEnvIgnore, Accept: inplace.Accept{VolumeSize: true}}
	if d.work, err = plan.ForSizes(pod, wanted, options, earlier, cluster); err != nil {
		return d, err
	}
	update, err := awaitUpdates(pod, d.work)
	if err != nil {
		return d, err
	}
	var obstacles []inplace.Change
	if update.Reason == "" {
		// An update that is under way may be about to fix a container that does not stay up.
		obstacles = d.work.Obstacles(&observe.Facts{}, &earlier)
	}
	planned, err := d.work.Conclude(obstacles)
	if err != nil {
		return d, err
	}
	if planned.Verdict == outcome.InPlace {
		if err := checkSideEffects(d.work, wanted); err != nil {
			return d, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		planned.Restarts = restartsOf(pod, d.work)
	}
	d.Plan = planned

	switch run, fixes := awaitRun(pod, d.work, now), d.work.CPUFixes(); {
	case outcome.NeedsNewPod(planned):
		d.Result = d.in(Refused, firstObstacle(planned))
	case planned.Verdict == outcome.UpToDate:
		d.Result = d.observed(slices.Sorted(maps.Keys(wanted)), now)
	case len(planned.Restarts) > 0 && !request.AllowRestart:
		d.Result = d.in(Refused, inplace.Status{Reason: reason.Policy, Message: "it would restart " + strings.Join(planned.Restarts, ", ") + ", and no restart is allowed"})
	case update.Reason != "":
		d.Result = d.in(Waiting, update)
	case len(fixes) > 0:
		d.Result = d.in(Refused, inplace.Status{Reason: reason.DownAtOldSize, Message: fixes[0].Noun() +
			" cannot start under its CPU limit: ask for the lower one alone, and for more memory once it runs"})
	case run.Reason != "":
		d.Result = d.in(Waiting, run)
	default:
		d.Result, d.send = d.in(Waiting, inplace.Status{Reason: reason.Pending, Message: "the resize is ready to be sent"}), true
	}
	return d, nil
}

// checkSideEffects fails for a resize that works only if a value moves which was not named.
func checkSideEffects(work *plan.Work, wanted map[string]podview.Amounts) error {
	if work.Invalid.Reason != "" {
		return errors.New(work.Invalid.Message)
	}
	for _, c := range work.Resizes() {
		for _, s := range c.ResizedSlots() {
			switch {
			case wanted[c.Name][s] == "":
				return fmt.Errorf("%s would have to change too: name it", c.SlotPath(s))
			case c.To[s.Request()] == "":
				return fmt.Errorf("%s is not set, and the server would fill it in beside the limit: name it too", c.SlotPath(s.Request()))
			}
		}
	}
	return nil
}

// restartsOf also counts the restarts of an earlier resize that the kubelet has put off. It admits a
// pod's resizes as one, so this one can set them off.
func restartsOf(pod *corev1.Pod, work *plan.Work) (names []string) {
	putOff := podview.ResizeReportOf(pod).IsPutOff()
	for c := range podview.Containers(&pod.Spec) {
		after, restarts := c.Amounts(), false
		if resized := work.Container(c.Name); resized != nil {
			after, restarts = resized.To, resized.Restarts()
		}
		if restarts || putOff && c.RestartsToGet(after, podview.StatusOf(pod, c.Name)) {
			names = append(names, c.Name)
		}
	}
	return names
}

func firstObstacle(planned inplace.Plan) inplace.Status {
	change := planned.Changes[slices.IndexFunc(planned.Changes, func(c inplace.Change) bool { return c.Effect == outcome.EffectRecreate })]
	return inplace.Status{Reason: change.Reason, Message: change.Path + ": " + change.Message}
}
