package resize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/lookup"
	"github.com/podupdate/podupdate/internal/patch"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/sequence"
	"github.com/podupdate/podupdate/internal/target"
	"github.com/podupdate/podupdate/podadapter"
)

// A Resizer sends resizes. It keeps no state and never sleeps. One serves any number of pods and goroutines.
type Resizer struct {
	pods    podadapter.AdapterWithPatch
	options inplace.Options
	node    lookup.Node
}

// New returns a resizer that writes through pods. It takes the options of an [inplace.Updater], and
// has no use for the Puller.
func New(pods podadapter.AdapterWithPatch, options inplace.Options) *Resizer {
	options.FieldManager = cmp.Or(options.FieldManager, "podupdate")
	options.Clock = cmp.Or[clock.PassiveClock](options.Clock, clock.RealClock{})
	return &Resizer{pods: pods, options: options, node: lookup.Node{KubeletVersion: options.KubeletVersion, Features: options.NodeFeatures}}
}

// Resize sends the values that the pod's spec lacks, in one patch, or else says how far the kubelet
// has got with them. Call it again when the pod changes, and after the result's RequeueAfter.
// More CPU with less memory and a restart takes two patches, in two calls.
//
// The pod may come from a cache. The patch lands only on that very version of that very pod, and
// otherwise the result is [Waiting].
//
// A resize that cannot be made is a result and not an error. One that RBAC, a quota or a webhook
// denies is both: [Refused], with the server's error.
func (r *Resizer) Resize(ctx context.Context, pod *corev1.Pod, request Request) (Result, error) {
	if r == nil || r.pods == nil {
		return Result{Pod: pod}, errors.New("there is no adapter to write with: give one to New")
	}
	in := sequence.Input{Pod: pod, Target: &target.Target{}, Cluster: r.node.Without(r.options.Cluster), Now: r.options.Clock.Now()}
	d, err := decide(pod, request, in.Cluster, in.Now)
	if d.work != nil && r.node.LookUp(ctx, pod, d.work.Wants, &in.Cluster) {
		d, err = decide(pod, request, in.Cluster, in.Now)
	}
	if d.send {
		d.Result, err = r.send(ctx, &sequence.State{Input: in, Work: d.work}, d.Result)
	}
	if err != nil && pod != nil {
		err = fmt.Errorf("resizing pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return d.Result, err
}

func (r *Resizer) send(ctx context.Context, state *sequence.State, result Result) (Result, error) {
	resizes := state.Work.Resizes()
	if ahead := state.Work.CPUAhead(resizes); len(ahead) > 0 {
		resizes = ahead
	}
	request, err := patch.For(state, &sequence.Action{Kind: sequence.Resize, Resizes: resizes})
	if err != nil {
		return result, err
	}
	write := inplace.Write{Subresource: request.Subresource, Patch: request.Body}
	answer, sendErr := write.Send(ctx, r.pods, state.Pod, client.FieldOwner(r.options.FieldManager))
	if apierrors.IsConflict(sendErr) {
		return result.in(Waiting, inplace.Status{Reason: reason.Pending, Message: "the pod changed meanwhile", RequeueAfter: time.Second}), nil
	}
	if sendErr == nil {
		result.Pod = answer
	}
	switch rejection, err := patch.Judge(state, request, answer, sendErr); {
	case err != nil:
		return result, err
	case rejection != nil && rejection.Reason == reason.ResizeInfeasible:
		return result.in(Infeasible, inplace.Status{Reason: rejection.Reason, Message: rejection.Message}), nil
	case rejection != nil:
		return result.in(Refused, inplace.Status{Reason: rejection.Reason, Message: rejection.Message}), rejection.Err
	case answer.Spec.NodeName == "":
		return result.in(Done, inplace.Status{}), nil
	}
	// Whatever the answer's status says is about an earlier resize.
	result = result.in(InProgress, inplace.Status{Reason: reason.Resizing, Message: "the resize has been sent", RequeueAfter: time.Second})
	result.Since = state.Now
	return result, nil
}
