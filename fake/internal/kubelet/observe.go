package kubelet

import (
	"bytes"
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// fetch reads the pod from the server. Most reads find it unchanged, and those skip the decoding.
func (k *Kubelet) fetch(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	result := k.api.RESTClient().Get().Namespace(key.Namespace).Resource("pods").Name(key.Name).Do(ctx)
	body, err := result.Raw()
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, result.Error()
	}
	k.mu.Lock()
	p := k.pods[key]
	k.mu.Unlock()
	if p != nil && bytes.Equal(body, p.fetched.body) {
		return p.fetched.pod, nil
	}
	pod := &corev1.Pod{}
	if err := utiljson.Unmarshal(body, pod); err != nil {
		return nil, err
	}
	if p != nil {
		p.fetched.body, p.fetched.pod = body, pod
	}
	return pod, nil
}

func (k *Kubelet) observe(ctx context.Context, key types.NamespacedName, read podSource) (bool, error) {
	var pod *corev1.Pod
	err := k.unlocked(func() (err error) {
		pod, err = read(ctx, key)
		return err
	})
	if err != nil {
		return false, err
	}
	if pod != nil && pod.Spec.NodeName != "" && pod.Spec.NodeName != k.opts.NodeName {
		pod = nil
	}
	p := k.pods[key]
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

// takeUp makes pod the version to work on, and reports whether it calls for anything.
func (p *podState) takeUp(pod *corev1.Pod) bool {
	changed := p.outdated || !sameDemands(p.seen, pod)
	p.outdated, p.queued = false, nil
	if kube.IsTerminal(pod.Status.Phase) && !kube.IsTerminal(p.phase()) {
		p.end(pod.Status.Phase, pod.Status.Reason, pod.Status.Message)
		changed = true
	}
	if isNewer(pod.ResourceVersion, p.writtenVersion) && p.published != nil && !p.published.isShownBy(pod) {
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
func sameDemands(a, b *corev1.Pod) bool {
	return a.Generation == b.Generation && a.DeletionTimestamp.Equal(b.DeletionTimestamp) &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		slices.Equal(closedGates(a), closedGates(b)) && reflect.DeepEqual(&a.Spec, &b.Spec)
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
