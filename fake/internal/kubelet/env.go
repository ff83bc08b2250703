package kubelet

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// environment resolves the variables that depend on nothing but the pod and the node.
func (k *Kubelet) environment(p *podState, c *containerState) map[string]string {
	env := make(map[string]string, len(c.spec.Env))
	for _, v := range c.spec.Env {
		switch from := v.ValueFrom; {
		case from == nil:
			env[v.Name] = v.Value
		case from.FieldRef != nil:
			env[v.Name] = p.fieldValue(p.seen.Pod, from.FieldRef.FieldPath)
		case from.ResourceFieldRef != nil:
			env[v.Name] = k.resourceValue(p, c, from.ResourceFieldRef)
		}
	}
	return env
}

func (p *podState) fieldValue(pod *corev1.Pod, path string) string {
	name, key, _ := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	switch name {
	case "metadata.labels":
		return entryOrAll(pod.Labels, key)
	case "metadata.annotations":
		return entryOrAll(pod.Annotations, key)
	case "metadata.name":
		return pod.Name
	case "metadata.namespace":
		return pod.Namespace
	case "metadata.uid":
		return string(pod.UID)
	case "spec.nodeName":
		return pod.Spec.NodeName
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName
	case "status.podIP", "status.podIPs":
		return p.address
	case "status.hostIP", "status.hostIPs":
		return nodeAddress
	}
	return ""
}

// resourceValue rounds up to the divisor. A limit that is not set reads as the pod's, or
// failing that as the node's capacity.
func (k *Kubelet) resourceValue(p *podState, c *containerState, ref *corev1.ResourceFieldSelector) string {
	if _, named := k.find(keyOf(p.seen), ref.ContainerName); named != nil {
		c = named
	}
	list, text, _ := strings.Cut(ref.Resource, ".")
	name := corev1.ResourceName(text)
	quantity := c.allocated.Requests[name]
	if list == "limits" {
		for _, limits := range []corev1.ResourceList{k.opts.Capacity, p.podLevel.allocated.Limits, c.allocated.Limits} {
			if limit := limits[name]; !limit.IsZero() {
				quantity = limit
			}
		}
	}
	value, divisor := quantity.Value(), max(ref.Divisor.Value(), 1)
	if name == corev1.ResourceCPU {
		if value, divisor = quantity.MilliValue(), ref.Divisor.MilliValue(); divisor <= 0 {
			divisor = 1000
		}
	}
	return strconv.FormatInt((value+divisor-1)/divisor, 10)
}
