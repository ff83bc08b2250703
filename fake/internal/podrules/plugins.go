package podrules

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// These functions add what the admission plugins of a default cluster add.

const (
	tokenVolumePrefix = "kube-api-access-"
	tokenMountPath    = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// AdmitCreate completes a new pod. The suffix ends the name of its token volume.
func AdmitCreate(spec *corev1.PodSpec, mirrorPod bool, suffix string) {
	if !mirrorPod {
		addServiceAccount(spec, suffix)
	}
	addPriority(spec, nil)
	addDefaultTolerations(spec)
}

// AdmitUpdate completes a write to the pod itself.
func AdmitUpdate(spec, old *corev1.PodSpec) {
	addPriority(spec, old)
	addDefaultTolerations(spec)
}

func addServiceAccount(spec *corev1.PodSpec, suffix string) {
	setServiceAccount(spec, cmp.Or(spec.ServiceAccountName, "default"))
	if !ptr.Deref(spec.AutomountServiceAccountToken, true) {
		return
	}
	name := tokenVolumePrefix + suffix
	existing := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolumePrefix) })
	if existing >= 0 {
		name = spec.Volumes[existing].Name
	}
	mounted := false
	for c := range kube.AllContainers(spec) {
		if !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenMountPath }) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, ReadOnly: true, MountPath: tokenMountPath})
			mounted = true
		}
	}
	if mounted && existing < 0 {
		spec.Volumes = append(spec.Volumes, tokenVolume(name))
	}
}

func tokenVolume(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		DefaultMode: ptr.To[int32](0o644),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: ptr.To[int64](3607)}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
				Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
			}}}},
		},
	}}}
}

// addPriority keeps, on an update, the values that the client left out.
func addPriority(spec, old *corev1.PodSpec) {
	if old == nil {
		old = &corev1.PodSpec{Priority: ptr.To[int32](0), PreemptionPolicy: ptr.To(corev1.PreemptLowerPriority)}
	}
	kube.SetDefault(&spec.Priority, old.Priority)
	kube.SetDefault(&spec.PreemptionPolicy, old.PreemptionPolicy)
}

func addDefaultTolerations(spec *corev1.PodSpec) {
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		tolerated := slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == taint || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		})
		if !tolerated {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
				Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: ptr.To[int64](300),
			})
		}
	}
}
