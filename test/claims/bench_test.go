package claims

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/storage"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// bench is a namespace and two storage classes. No driver serves them, so a claim stays as the
// test leaves it. Binding needs the cluster's controller manager.
type bench struct {
	*cluster.Cluster
	ctx               context.Context
	namespace         string
	expandable, fixed string
	hasAttributes     bool
}

const driver = "none.example.test"

func newBench(t *testing.T) *bench {
	t.Helper()
	c := cluster.Connect(t)
	b := &bench{Cluster: c, ctx: cluster.Context(t), namespace: c.Namespace(t)}
	b.expandable, b.fixed = b.createClass(t, true), b.createClass(t, false)

	probe := b.newClaim(attributes("gold"))
	stored, err := b.Clientset.CoreV1().PersistentVolumeClaims(b.namespace).Create(b.ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	b.hasAttributes = stored.Spec.VolumeAttributesClassName != nil
	return b
}

func (b *bench) ifAttributes(with, without storage.Reason) storage.Reason {
	if b.hasAttributes {
		return with
	}
	return without
}

// createOutside creates an object that deleting the namespace does not remove.
func (b *bench) createOutside(t *testing.T, object client.Object) {
	t.Helper()
	object.SetGenerateName(b.namespace + "-")
	require.NoError(t, b.Client.Create(b.ctx, object))
	t.Cleanup(func() { require.NoError(t, b.Client.Delete(b.ctx, object)) })
}

func (b *bench) createClass(t *testing.T, expandable bool) string {
	t.Helper()
	class := &storagev1.StorageClass{Provisioner: driver, AllowVolumeExpansion: &expandable}
	b.createOutside(t, class)
	return class.Name
}

func (b *bench) newClaim(shape edit) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: "data-" + rand.String(8)}}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	size("2Gi")(claim)
	class(b.expandable)(claim)
	if shape != nil {
		shape(claim)
	}
	return claim
}

func (b *bench) createClaim(t *testing.T, shape edit, bound bool) *corev1.PersistentVolumeClaim {
	t.Helper()
	claim := b.newClaim(shape)
	if bound {
		volume := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{
			Capacity:                  claim.Spec.Resources.Requests,
			AccessModes:               claim.Spec.AccessModes,
			StorageClassName:          *claim.Spec.StorageClassName,
			VolumeAttributesClassName: claim.Spec.VolumeAttributesClassName,
			ClaimRef:                  &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name},
			PersistentVolumeSource:    corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: claim.Name}},
		}}
		b.createOutside(t, volume)
		// A claim that the controller sees before its volume waits 15 seconds for the next pass.
		b.await(t, volume, func() bool { return volume.Status.Phase == corev1.VolumeAvailable })
	}
	require.NoError(t, b.Client.Create(b.ctx, claim))
	if bound {
		b.await(t, claim, func() bool { return claim.Status.Phase == corev1.ClaimBound })
	}
	return claim
}

func (b *bench) await(t *testing.T, object client.Object, done func() bool) {
	t.Helper()
	require.NoError(t, wait.PollUntilContextTimeout(b.ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := b.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
		return done(), err
	}), "wait for the controller manager to take up %s", object.GetName())
}

// change asks the server for the edit and, if it agrees, puts its answer in claim.
func (b *bench) change(claim *corev1.PersistentVolumeClaim, apply edit, opts ...client.PatchOption) error {
	wanted := claim.DeepCopy()
	apply(wanted)
	patch := client.MergeFrom(claim)
	data, err := patch.Data(wanted)
	if err != nil {
		return err
	}
	answer, err := b.send(storage.Patch{Namespace: claim.Namespace, Name: claim.Name, Type: patch.Type(), Data: data}, opts...)
	if err == nil {
		*claim = *answer
	}
	return err
}

func (b *bench) send(patch storage.Patch, opts ...client.PatchOption) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: patch.Namespace, Name: patch.Name}}
	return claim, b.Client.Patch(b.ctx, claim, client.RawPatch(patch.Type, patch.Data), opts...)
}

// check gives the verdict for a pod that mounts the claim, with the template's spec wanted of it.
func (b *bench) check(t *testing.T, claim, template *corev1.PersistentVolumeClaim) storage.Result {
	t.Helper()
	classes := &storagev1.StorageClassList{}
	require.NoError(t, b.Client.List(b.ctx, classes))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: strings.TrimPrefix(claim.Name, "data-")}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
	}}}
	result, err := storage.Check(pod,
		storage.Workload{Templates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: template.Spec}}},
		storage.Cluster{
			Claims:  &corev1.PersistentVolumeClaimList{Items: []corev1.PersistentVolumeClaim{*claim}},
			Classes: classes,
			Version: b.Version,
			// From 1.34 the version alone has to give the right answer.
			AttributesClassGate: b.hasAttributes && b.Minor < 34,
		})
	require.NoError(t, err)
	return result
}
