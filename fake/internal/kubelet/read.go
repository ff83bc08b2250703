package kubelet

import (
	"bytes"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// livePod is a version of a pod, with the fields that the oldest Go types lack. It is never modified.
type livePod struct {
	*corev1.Pod
	newer newerSpec
}

type newerSpec struct {
	Resources corev1.ResourceRequirements `json:"resources"`
	Volumes   []newerVolume               `json:"volumes"`
}

type newerVolume struct {
	Name  string `json:"name"`
	Image *struct {
		Reference  string            `json:"reference"`
		PullPolicy corev1.PullPolicy `json:"pullPolicy"`
	} `json:"image"`
}

// replyCache spares a pod's steps the decoding of a reply that they have had before, as most are.
type replyCache struct {
	body []byte
	pod  *corev1.Pod
}

func (c *replyCache) decode(result rest.Result) (*corev1.Pod, error) {
	body, err := result.Raw()
	if err != nil {
		return nil, result.Error()
	}
	if c.pod == nil || !bytes.Equal(body, c.body) {
		pod := &corev1.Pod{}
		if err := result.Into(pod); err != nil {
			return nil, err
		}
		c.body, c.pod = body, pod
	}
	return c.pod, nil
}

func (k *Kubelet) get(key types.NamespacedName) *rest.Request {
	return k.api.RESTClient().Get().Namespace(key.Namespace).Resource("pods").Name(key.Name)
}

// fetch reads the pod from the server.
func (k *Kubelet) fetch(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	replies := &replyCache{}
	k.mu.Lock()
	if p := k.pods[key]; p != nil {
		replies = &p.replies
	}
	k.mu.Unlock()
	pod, err := replies.decode(k.get(key).SetHeader("Accept", kube.ProtobufOrJSON).Do(ctx))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return pod, err
}

// complete adds the newer fields to a pod. They take a read in JSON, so they are carried over from
// the last version, if there is one, for as long as they cannot have changed.
func (k *Kubelet) complete(ctx context.Context, pod *corev1.Pod, last *livePod) (*livePod, error) {
	known := last != nil && last.UID == pod.UID
	switch {
	case known && (last.Pod == pod || isNewer(last.ResourceVersion, pod.ResourceVersion)):
		return last, nil
	case !k.release.HasPodLevelResources():
		return &livePod{Pod: pod}, nil
	case known && (last.Generation == pod.Generation || (last.Spec.NodeName != "" && !k.declares(kube.FeaturePodLevelResize))):
		return &livePod{pod, last.newer}, nil
	}
	result := k.get(keyOf(pod)).Do(ctx)
	body, err := result.Raw()
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, result.Error()
	}
	var read struct {
		Metadata identity  `json:"metadata"`
		Spec     newerSpec `json:"spec"`
	}
	if err := utiljson.Unmarshal(body, &read); err != nil || read.Metadata.ResourceVersion == pod.ResourceVersion {
		return &livePod{pod, read.Spec}, err
	}
	pod = &corev1.Pod{} // It has changed between the two reads.
	return &livePod{pod, read.Spec}, utiljson.Unmarshal(body, pod)
}
