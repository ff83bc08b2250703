package storage_test

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/storage"
)

type (
	pvc   = corev1.PersistentVolumeClaim
	edit  = func(*pvc)
	edits = []edit
)

// template asks for 2Gi, ReadWriteOnce, of no particular class.
func template(name string, changes ...edit) pvc {
	t := pvc{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, change := range append(edits{size("2Gi"), modes(corev1.ReadWriteOnce)}, changes...) {
		change(&t)
	}
	return t
}

// claim is what a cluster makes of that template: bound, with the defaults filled in.
func claim(changes ...edit) pvc {
	return template("data-db-0", append(edits{class("growing"), capacity("2Gi"), phase(corev1.ClaimBound), volumeMode("Filesystem"), func(c *pvc) {
		c.Namespace, c.UID, c.ResourceVersion = "shop", "u", "7"
	}}, changes...)...)
}

func quantity(value string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(value)}
}

func size(value string) edit     { return func(c *pvc) { c.Spec.Resources.Requests = quantity(value) } }
func capacity(value string) edit { return func(c *pvc) { c.Status.Capacity = quantity(value) } }
func tried(value string) edit    { return func(c *pvc) { c.Status.AllocatedResources = quantity(value) } }
func class(name string) edit     { return func(c *pvc) { c.Spec.StorageClassName = &name } }
func attrs(name string) edit     { return func(c *pvc) { c.Spec.VolumeAttributesClassName = &name } }
func applied(name string) edit {
	return func(c *pvc) { c.Status.CurrentVolumeAttributesClassName = &name }
}

func phase(p corev1.PersistentVolumeClaimPhase) edit { return func(c *pvc) { c.Status.Phase = p } }

func volumeMode(m corev1.PersistentVolumeMode) edit { return func(c *pvc) { c.Spec.VolumeMode = &m } }

func modes(m ...corev1.PersistentVolumeAccessMode) edit {
	return func(c *pvc) { c.Spec.AccessModes = m }
}

func state(s corev1.ClaimResourceStatus) edit {
	return func(c *pvc) {
		c.Status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: s}
	}
}

func condition(conditionType corev1.PersistentVolumeClaimConditionType, message string) edit {
	return func(c *pvc) {
		c.Status.Conditions = []corev1.PersistentVolumeClaimCondition{{Type: conditionType, Status: corev1.ConditionTrue, Message: message}}
	}
}

func rejected(name string) edit {
	return func(c *pvc) {
		c.Status.ModifyVolumeStatus = &corev1.ModifyVolumeStatus{TargetVolumeAttributesClassName: name, Status: "Infeasible"}
	}
}

func mount(name, claim string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	}}
}

func podWith(volumes ...corev1.Volume) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0"}, Spec: corev1.PodSpec{Volumes: volumes}}
}

func clusterWith(claims ...pvc) storage.Cluster {
	return storage.Cluster{
		Claims: &corev1.PersistentVolumeClaimList{Items: claims},
		Classes: &storagev1.StorageClassList{Items: []storagev1.StorageClass{
			{ObjectMeta: metav1.ObjectMeta{Name: "growing"}, AllowVolumeExpansion: ptr.To(true)},
			{ObjectMeta: metav1.ObjectMeta{Name: "fixed"}},
		}},
		Version: version.MajorMinor(1, 34),
	}
}

// reasons returns the result's reasons with a space between them.
func reasons(result storage.Result) string {
	var all []string
	for _, m := range result.Mismatches {
		all = append(all, string(m.Reason))
	}
	return strings.Join(all, " ")
}
