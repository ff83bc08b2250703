package main

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// The controller's own reasons, beside those of inplace and storage.
const (
	reasonCreating    inplace.Reason = "Creating"
	reasonScaledDown  inplace.Reason = "ScaledDown"
	reasonError       inplace.Reason = "Error"
	reasonInvalidSpec inplace.Reason = "InvalidSpec"
)

// report notes the outcome of a visit. An error stays with its pod, and holds up no other.
func (r *reconciler) report(ctx context.Context, ro *rollout, m *member, result inplace.Result, err error) {
	status, now := result.Status, time.Now()
	switch {
	case err == nil:
		m.backoff = 0
	case apierrors.IsConflict(err), podadapter.IsPodMissing(err), podadapter.IsPodReplaced(err):
		status = inplace.Status{Phase: inplace.Waiting, Reason: inplace.ReasonPending, Message: "the cache is behind", RequeueAfter: time.Second}
	default:
		log.FromContext(ctx).Error(err, "Cannot sync pod", "pod", m.name)
		m.backoff = min(2*m.backoff+time.Second, time.Minute)
		if status.Phase != inplace.Stalled {
			status.Phase, status.Reason = inplace.Stalled, reasonError
		}
		status.Message, status.RequeueAfter = err.Error(), m.backoff
	}
	if m.changed, m.wake = false, (time.Time{}); status.RequeueAfter > 0 {
		m.wake = now.Add(status.RequeueAfter)
	}

	before := m.status
	m.status = status
	if status.Phase == inplace.Done {
		// An update that needs no wait goes from Done to Done.
		if result.Plan.Verdict != inplace.InPlace && (before.Phase == inplace.Done || before.Phase == "") {
			return
		}
	} else if status.Phase == before.Phase && status.Reason == before.Reason {
		return
	}
	r.metrics.moved(before, status, now.Sub(m.since))
	m.since = now
	if status.Phase == inplace.Stalled || status.Phase == inplace.BlockedByPolicy {
		r.event(ro, m, corev1.EventTypeWarning, string(status.Phase), status)
	}
}

func (r *reconciler) reportDelete(ro *rollout, m *member, why inplace.Status) {
	r.metrics.deletes.WithLabelValues(string(why.Reason)).Inc()
	if why.Reason == reasonScaledDown {
		r.event(ro, m, corev1.EventTypeNormal, "Deleted", why)
		return
	}
	ro.lastRecreation = api.Recreation{Pod: m.name, Reason: string(why.Reason), Message: shorten(why.Message)}
	r.event(ro, m, corev1.EventTypeNormal, "Recreated", why)
}

func (r *reconciler) event(ro *rollout, m *member, kind, action string, why inplace.Status) {
	// Naming the pod as related keeps events for different pods from being merged.
	pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: ro.set.Namespace, Name: m.name}
	r.events.Eventf(ro.set, pod, kind, string(why.Reason), action, "%s pod %s: %s", action, m.name, shorten(why.Message))
}

// shorten keeps a message within what the server accepts in an event.
func shorten(message string) string {
	if limit := 800; len(message) > limit {
		return strings.ToValidUTF8(message[:limit], "") + "…"
	}
	return message
}
