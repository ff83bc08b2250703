package prepull

import (
	"maps"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/record"
)

const (
	// nodeLabel marks a pulling pod. Its value is a digest, as a node's name can be too long.
	nodeLabel  = record.Prefix + "pull"
	namePrefix = "podupdate-pull-"
	// commandPrefix is followed by the request's key. Unlike a label, a command cannot be edited.
	commandPrefix = "/dev/null/" + namePrefix
	nobody        = 65534
)

func containerName(i int) string { return "pull-" + strconv.Itoa(i) }

func (r *request) podName() string { return namePrefix + r.key }

// newPod returns the pod that pulls for r. By default it passes the restricted Pod Security level.
func (r *request) newPod(options *Options) *corev1.Pod {
	workload := r.workload.Spec.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: r.metadata(options),
		Spec: corev1.PodSpec{
			NodeName:                      workload.NodeName,
			ServiceAccountName:            workload.ServiceAccountName,
			RuntimeClassName:              workload.RuntimeClassName,
			Tolerations:                   workload.Tolerations,
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         ptr.To(int64(min(math.Ceil(options.Deadline.Seconds()), math.MaxInt32))),
			TerminationGracePeriodSeconds: ptr.To[int64](0),
			AutomountServiceAccountToken:  ptr.To(false),
			EnableServiceLinks:            ptr.To(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   ptr.To(true),
				RunAsUser:      ptr.To(userOf(workload)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
	if options.SecurityContext != nil {
		pod.Spec.SecurityContext = options.SecurityContext.DeepCopy()
	}
	for _, name := range r.secrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	for i, image := range r.images {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: containerName(i), Image: image.name, ImagePullPolicy: image.policy,
			Command:   []string{commandPrefix + r.key},
			Resources: *options.Resources.DeepCopy(),
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: ptr.To(false),
				ReadOnlyRootFilesystem:   ptr.To(true),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		})
	}
	return pod
}

// metadata opts out of the sidecars that are injected into whole namespaces.
func (r *request) metadata(options *Options) metav1.ObjectMeta {
	labels := map[string]string{
		"sidecar.istio.io/inject":         "false",
		"istio.io/dataplane-mode":         "none",
		"kuma.io/sidecar-injection":       "disabled",
		"admission.datadoghq.com/enabled": "false",
	}
	annotations := map[string]string{
		"sidecar.istio.io/inject":                "false",
		"linkerd.io/inject":                      "disabled",
		"consul.hashicorp.com/connect-inject":    "false",
		"appmesh.k8s.aws/sidecarInjectorWebhook": "disabled",
		"sidecar.opentelemetry.io/inject":        "false",
	}
	maps.Copy(labels, options.Labels)
	maps.Copy(annotations, options.Annotations)
	labels[nodeLabel] = nameOf(r.workload.Spec.NodeName)
	return metav1.ObjectMeta{
		Namespace: r.workload.Namespace, Name: r.podName(), Labels: labels, Annotations: annotations,
		OwnerReferences: []metav1.OwnerReference{referenceTo(r.workload)},
	}
}

// userOf prefers a user of the workload, since admission may allow the namespace only a range.
func userOf(spec *corev1.PodSpec) int64 {
	if context := spec.SecurityContext; context != nil && ptr.Deref(context.RunAsUser, 0) != 0 {
		return *context.RunAsUser
	}
	for _, c := range slices.Concat(spec.Containers, spec.InitContainers) {
		if context := c.SecurityContext; context != nil && ptr.Deref(context.RunAsUser, 0) != 0 {
			return *context.RunAsUser
		}
	}
	return nobody
}

func referenceTo(workload *corev1.Pod) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: workload.Name, UID: workload.UID}
}
