package kubeblocks

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// maxTries bounds the sends of one decision to a pod that keeps changing.
const maxTries = 4

// Rehearse asks the server, with a dry run, whether it would take the write. Call it before a
// switchover, so that none is made for a write that was planned on a stale pod or would be refused.
// If it says no, do not commit: it has recorded the refusal, or returns the error.
func (d Decision) Rehearse(ctx context.Context, pods podadapter.AdapterWithPatch) (bool, error) {
	if _, err := d.Write.Send(ctx, pods, d.Pod, client.DryRunAll); err != nil {
		return false, d.conclude(ctx, pods, nil, err)
	}
	return true, nil
}

// Commit sends the write, if there is one. A refusal is recorded on the pod, and is the next plan's
// verdict or stall.
//
// A switchover changes the pod's role label, and so its version. After a conflict, Commit therefore
// reads the pod, best past any cache, and goes on if the write still does the same.
func (d Decision) Commit(ctx context.Context, pods podadapter.AdapterWithPatch) error {
	for tries := 1; d.Write != nil; tries++ {
		answer, err := d.Write.Send(ctx, pods, d.Pod)
		if !apierrors.IsConflict(err) {
			return d.conclude(ctx, pods, answer, err)
		}
		if tries == maxTries || !d.renew(ctx, pods) {
			return err
		}
	}
	return nil
}

// renew plans again on a fresh read, and reports whether the write is still the one that the caller
// has prepared for. If that cannot be told, the conflict stands.
func (d *Decision) renew(ctx context.Context, pods podadapter.AdapterWithPatch) bool {
	fresh, err := pods.GetPod(ctx, d.Pod.Namespace, d.Pod.Name)
	if err != nil || fresh.UID != d.Pod.UID || fresh.ResourceVersion == d.Pod.ResourceVersion {
		return false
	}
	was := *d
	*d, err = decide(ctx, d.updater, fresh, d.target)
	return err == nil && d.Write != nil && slices.Equal(d.step.Changes(), was.step.Changes()) && d.NeedsSwitchover() == was.NeedsSwitchover()
}

// conclude writes down what the server's answer means, where the next plan could not tell.
func (d Decision) conclude(ctx context.Context, pods podadapter.AdapterWithPatch, answer *corev1.Pod, sendErr error) error {
	next, err := d.step.After(answer, sendErr)
	// After a write that landed, the update goes on in the next pass.
	landed := sendErr == nil && !d.Write.DryRun && next.Phase == inplace.Waiting
	if err != nil || landed || next.Write == nil || next.Write.DryRun {
		return err
	}
	_, err = next.After(next.Write.Send(ctx, pods, next.Pod))
	return err
}
