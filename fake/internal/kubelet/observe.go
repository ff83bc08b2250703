package kubelet

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

func (k *Kubelet) observe(ctx context.Context, key types.NamespacedName, read podSource) (bool, error) {
	var pod, last *livePod
	p := k.pods[key]
	if p != nil {
		last = cmp.Or(p.queued, p.seen)
	}
	err := k.unlocked(func() error {
		typed, err := read(ctx, key)
		if err == nil && typed != nil && k.mayRun(typed) {
			pod, err = k.complete(ctx, typed, last)
		}
		return err
	})
	if err != nil {
		return false, err
	}
	if pod != nil && !k.mayRun(pod.Pod) {
		pod = nil
	}
	switch {
	case p == nil && pod == nil:
		return false, nil
	case p == nil:
		k.pods[key] = newPodState(pod)
		return true, nil
	case pod == nil || pod.UID != p.seen.UID:
		k.forget(p)
		return true, nil
	case pod == p.seen && !p.outdated:
		return false, nil
	case p.sync != nil && pod.DeletionTimestamp == nil:
		p.queued = pod
		return false, nil
	}
	return p.takeUp(pod), nil
}

func (k *Kubelet) mayRun(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" || pod.Spec.NodeName == k.opts.NodeName
}

// takeUp makes pod the version to work on, and reports whether it calls for anything.
func (p *podState) takeUp(pod *livePod) bool {
	changed := p.outdated || !sameDemands(p.seen, pod)
	p.outdated, p.queued = false, nil
	if kube.IsTerminal(pod.Status.Phase) && !kube.IsTerminal(p.phase()) {
		p.end(pod.Status.Phase, pod.Status.Reason, pod.Status.Message)
		changed = true
	}
	if isNewer(pod.ResourceVersion, p.writtenVersion) && p.published != nil && !p.published.isShownBy(pod.Pod) {
		p.overwritten, changed = true, true
	}
	p.see(pod)
	if changed {
		for _, c := range p.containers {
			c.hastenRetry()
		}
	}
	return changed
}

// isNewer relies on resourceVersions being numbers, which holds for every server backed by etcd.
func isNewer(version, than string) bool {
	a, errA := strconv.ParseUint(version, 10, 64)
	b, errB := strconv.ParseUint(than, 10, 64)
	return errA == nil && errB == nil && a > b
}

// sameDemands compares all that a kubelet acts on.
func sameDemands(a, b *livePod) bool {
	return a.Generation == b.Generation && a.DeletionTimestamp.Equal(b.DeletionTimestamp) &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		slices.Equal(closedGates(a.Pod), closedGates(b.Pod)) && reflect.DeepEqual(&a.Spec, &b.Spec)
}

// forget kills at once the containers of a pod that is gone from the API.
func (k *Kubelet) forget(p *podState) {
	for _, c := range p.containers {
		if c.isRunning() && !c.run.stopping {
			c.cause = CauseTermination
			k.record(p, c, false)
		}
	}
	delete(k.pods, keyOf(p.seen))
}
