package podrules

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// DefaultSpec fills in the fields that a client may leave out.
func DefaultSpec(rel kube.Release, spec *corev1.PodSpec) {
	kube.SetDefault(&spec.DNSPolicy, corev1.DNSClusterFirst)
	kube.SetDefault(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	kube.SetDefault(&spec.SchedulerName, corev1.DefaultSchedulerName)
	kube.SetDefault(&spec.SecurityContext, &corev1.PodSecurityContext{})
	kube.SetDefault(&spec.EnableServiceLinks, ptr.To(true))
	kube.SetDefault(&spec.TerminationGracePeriodSeconds, ptr.To[int64](corev1.DefaultTerminationGracePeriodSeconds))
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = ptr.To[int64](1)
	}
	setServiceAccount(spec, cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount))
	roundToMilli(spec.Overhead)
	for c := range kube.AllContainers(spec) {
		defaultContainer(c, spec.HostNetwork)
	}
	if rel.HasResizeStatusField() {
		for i := range spec.Containers {
			defaultResizePolicy(&spec.Containers[i])
		}
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
}

func setServiceAccount(spec *corev1.PodSpec, name string) {
	spec.ServiceAccountName, spec.DeprecatedServiceAccount = name, name
}

func pullPolicyFor(image string) corev1.PullPolicy {
	if ref, ok := kube.ParseImageName(image); ok && ref.Tag == "latest" {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func defaultContainer(c *corev1.Container, hostNetwork bool) {
	if c.ImagePullPolicy == "" {
		c.ImagePullPolicy = pullPolicyFor(c.Image)
	}
	kube.SetDefault(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	kube.SetDefault(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for i := range c.Ports {
		kube.SetDefault(&c.Ports[i].Protocol, corev1.ProtocolTCP)
		if hostNetwork {
			kube.SetDefault(&c.Ports[i].HostPort, c.Ports[i].ContainerPort)
		}
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			defaultFieldRef(env.ValueFrom.FieldRef)
		}
	}
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		defaultProbe(probe)
	}
	if c.Lifecycle != nil {
		for _, handler := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if handler != nil {
				defaultHTTPGet(handler.HTTPGet)
			}
		}
	}
	defaultResources(&c.Resources)
}

func defaultResources(r *corev1.ResourceRequirements) {
	roundToMilli(r.Limits)
	roundToMilli(r.Requests)
	fillIn(&r.Requests, r.Limits, slices.Collect(maps.Keys(r.Limits))...)
}

// fillIn copies those of the named amounts that from has and the list lacks.
func fillIn(list *corev1.ResourceList, from corev1.ResourceList, names ...corev1.ResourceName) {
	for _, name := range names {
		_, set := (*list)[name]
		if amount, ok := from[name]; ok && !set {
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			(*list)[name] = amount.DeepCopy()
		}
	}
}

func roundToMilli(list corev1.ResourceList) {
	for name, quantity := range list {
		quantity.RoundUp(resource.Milli)
		list[name] = quantity
	}
}

func defaultResizePolicy(c *corev1.Container) {
	for _, name := range kube.Resizable() {
		_, requested := c.Resources.Requests[name]
		if requested && !slices.ContainsFunc(c.ResizePolicy, func(p corev1.ContainerResizePolicy) bool { return p.ResourceName == name }) {
			c.ResizePolicy = append(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.NotRequired})
		}
	}
}

func defaultProbe(p *corev1.Probe) {
	if p == nil {
		return
	}
	kube.SetDefault(&p.TimeoutSeconds, 1)
	kube.SetDefault(&p.PeriodSeconds, 10)
	kube.SetDefault(&p.SuccessThreshold, 1)
	kube.SetDefault(&p.FailureThreshold, 3)
	defaultHTTPGet(p.HTTPGet)
	if p.GRPC != nil {
		kube.SetDefault(&p.GRPC.Service, ptr.To(""))
	}
}

func defaultHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		kube.SetDefault(&get.Path, "/")
		kube.SetDefault(&get.Scheme, corev1.URISchemeHTTP)
	}
}

// defaultHTTPProtocol works on JSON, because only the newest Go types have the field.
func defaultHTTPProtocol(rel kube.Release, spec stored.Document) {
	if !rel.HasGate(kube.GateHTTPProtocol) {
		return
	}
	for _, container := range containersIn(spec) {
		for _, handler := range handlersIn(container) {
			if get := handler.Child("httpGet"); get != nil && get["protocol"] == nil {
				get["protocol"] = "HTTP1"
			}
		}
	}
}

func defaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		kube.SetDefault(&ref.APIVersion, "v1")
	}
}

// defaultVolumeSources works on JSON, where a source that the Go types lack still shows.
func defaultVolumeSources(spec stored.Document) {
	for _, volume := range spec.Children("volumes") {
		sourced := volume == nil
		for key, value := range volume {
			sourced = sourced || (key != "name" && value != nil)
		}
		if !sourced {
			volume["emptyDir"] = map[string]any{}
		}
		if image := volume.Child("image"); image != nil && (image["pullPolicy"] == nil || image["pullPolicy"] == "") {
			reference, _ := image["reference"].(string)
			image["pullPolicy"] = string(pullPolicyFor(reference))
		}
	}
}

func defaultVolume(v *corev1.VolumeSource) {
	mode := ptr.To[int32](0o644)
	if v.Secret != nil {
		kube.SetDefault(&v.Secret.DefaultMode, mode)
	}
	if v.ConfigMap != nil {
		kube.SetDefault(&v.ConfigMap.DefaultMode, mode)
	}
	if v.DownwardAPI != nil {
		kube.SetDefault(&v.DownwardAPI.DefaultMode, mode)
		defaultDownwardFiles(v.DownwardAPI.Items)
	}
	if v.HostPath != nil {
		kube.SetDefault(&v.HostPath.Type, ptr.To(corev1.HostPathUnset))
	}
	if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
		kube.SetDefault(&v.Ephemeral.VolumeClaimTemplate.Spec.VolumeMode, ptr.To(corev1.PersistentVolumeFilesystem))
	}
	if v.Projected != nil {
		kube.SetDefault(&v.Projected.DefaultMode, mode)
		for _, source := range v.Projected.Sources {
			if source.DownwardAPI != nil {
				defaultDownwardFiles(source.DownwardAPI.Items)
			}
			if source.ServiceAccountToken != nil {
				kube.SetDefault(&source.ServiceAccountToken.ExpirationSeconds, ptr.To[int64](3600))
			}
		}
	}
}

func defaultDownwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		defaultFieldRef(file.FieldRef)
	}
}
