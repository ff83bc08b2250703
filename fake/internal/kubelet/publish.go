package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

type identity struct {
	UID             types.UID `json:"uid,omitempty"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
}

// publish patches, so that other writers' conditions and fields stay.
func (k *Kubelet) publish(ctx context.Context, p *podState) (bool, error) {
	if p == nil || p.gone || p.outdated {
		return false, nil
	}
	k.beginSync(p)
	status := k.statusToPublish(p)
	if status == nil || (!p.overwritten && reflect.DeepEqual(status, p.published)) {
		return false, nil
	}
	body, err := json.Marshal(struct {
		Metadata identity   `json:"metadata"`
		Status   *podStatus `json:"status"`
	}{identity{UID: p.seen.UID}, status.replacing(p.published)})
	if err != nil {
		return false, err
	}
	var written *corev1.Pod
	pod := p.seen
	err = k.unlocked(func() (err error) {
		written, err = p.replies.decode(k.api.RESTClient().Patch(types.StrategicMergePatchType).SetHeader("Accept", kube.ProtobufOrJSON).
			Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("status").Body(body).Do(ctx))
		return err
	})
	if apierrors.IsNotFound(err) || isWrongUID(err) {
		p.gone = true
		return true, nil
	}
	if err != nil {
		return false, err
	}
	p.published, p.writtenVersion, p.overwritten = status, written.ResourceVersion, false
	return true, nil
}

func isWrongUID(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && slices.ContainsFunc(details.Causes, func(c metav1.StatusCause) bool { return c.Field == "metadata.uid" })
}

// replacing returns s with directives that delete the conditions and addresses which only old has.
func (s *podStatus) replacing(old *podStatus) *podStatus {
	patch := *s
	if old != nil {
		for _, c := range old.Conditions {
			if s.condition(c.Type) == nil {
				patch.Conditions = append(slices.Clip(patch.Conditions), podCondition{Type: c.Type, Directive: "delete"})
			}
		}
		for _, address := range old.PodIPs {
			if s.PodIP != "" && address.IP != s.PodIP {
				patch.PodIPs = append(slices.Clip(patch.PodIPs), podIP{IP: address.IP, Directive: "delete"})
			}
		}
	}
	return &patch
}

// isShownBy reports whether the pod still has what controllers read of a published status.
func (s *podStatus) isShownBy(pod *corev1.Pod) bool {
	for _, c := range s.Conditions {
		if shown := kube.FindCondition(pod.Status.Conditions, c.Type); shown == nil || shown.Status != c.Status {
			return false
		}
	}
	alike := func(a, b corev1.ContainerStatus) bool {
		return a.ContainerID == b.ContainerID && a.Ready == b.Ready && a.RestartCount == b.RestartCount &&
			(a.State.Running == nil) == (b.State.Running == nil) && (a.Resources == nil) == (b.Resources == nil)
	}
	return s.Phase == pod.Status.Phase && s.Resize == string(pod.Status.Resize) &&
		slices.EqualFunc(s.ContainerStatuses, pod.Status.ContainerStatuses, alike) &&
		slices.EqualFunc(s.InitContainerStatuses, pod.Status.InitContainerStatuses, alike)
}
