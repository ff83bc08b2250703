package claims

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/storage"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A fixture is a namespace and two storage classes. No driver serves them, so a claim stays as the
// test leaves it. Binding needs the cluster's controller manager.
type fixture struct {
	*rig.Rig
	expandable, fixed string
	hasAttributes     bool
	// workload has the options for check.
	workload storage.Workload
}

const driver = "none.example.test"

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{Rig: rig.New(t)}
	f.expandable, f.fixed = f.createClass(t, true), f.createClass(t, false)

	probe := f.newClaim(attributes("gold"))
	stored, err := f.Clientset.CoreV1().PersistentVolumeClaims(f.Namespace).Create(f.Ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	f.hasAttributes = stored.Spec.VolumeAttributesClassName != nil
	return f
}

func (f *fixture) ifAttributes(with, without storage.Reason) storage.Reason {
	if f.hasAttributes {
		return with
	}
	return without
}

// createOutside creates an object that deleting the namespace does not remove.
func (f *fixture) createOutside(t *testing.T, object client.Object) {
	t.Helper()
	object.SetGenerateName(f.Namespace + "-")
	require.NoError(t, f.Client.Create(f.Ctx, object))
	t.Cleanup(func() { require.NoError(t, f.Client.Delete(f.Ctx, object)) })
}

func (f *fixture) createClass(t *testing.T, expandable bool) string {
	t.Helper()
	class := &storagev1.StorageClass{Provisioner: driver, AllowVolumeExpansion: &expandable}
	f.createOutside(t, class)
	return class.Name
}

func (f *fixture) newClaim(shape edit) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "data-" + rand.String(8)}}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	size("2Gi")(claim)
	class(f.expandable)(claim)
	if shape != nil {
		shape(claim)
	}
	return claim
}

func (f *fixture) createClaim(t *testing.T, shape edit, bound bool) *corev1.PersistentVolumeClaim {
	t.Helper()
	claim := f.newClaim(shape)
	if bound {
		volume := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{
			Capacity:                  claim.Spec.Resources.Requests,
			AccessModes:               claim.Spec.AccessModes,
			StorageClassName:          *claim.Spec.StorageClassName,
			VolumeAttributesClassName: claim.Spec.VolumeAttributesClassName,
			ClaimRef:                  &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name},
			PersistentVolumeSource:    corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: claim.Name}},
		}}
		f.createOutside(t, volume)
		// A claim that the controller sees before its volume waits 15 seconds for the next pass.
		f.await(t, volume, func() bool { return volume.Status.Phase == corev1.VolumeAvailable })
	}
	require.NoError(t, f.Client.Create(f.Ctx, claim))
	if bound {
		f.await(t, claim, func() bool { return claim.Status.Phase == corev1.ClaimBound })
	}
	return claim
}

func (f *fixture) await(t *testing.T, object client.Object, done func() bool) {
	t.Helper()
	f.Eventually("the controller manager to take up "+object.GetName(), func() bool {
		require.NoError(t, f.Client.Get(f.Ctx, client.ObjectKeyFromObject(object), object))
		return done()
	})
}

// change asks the server for the edit and, if it agrees, puts its answer in claim.
func (f *fixture) change(claim *corev1.PersistentVolumeClaim, apply edit, opts ...client.PatchOption) error {
	wanted := claim.DeepCopy()
	apply(wanted)
	patch := client.MergeFrom(claim)
	data, err := patch.Data(wanted)
	if err != nil {
		return err
	}
	answer, err := f.send(storage.Patch{Namespace: claim.Namespace, Name: claim.Name, Type: patch.Type(), Data: data}, opts...)
	if err == nil {
		*claim = *answer
	}
	return err
}

func (f *fixture) send(patch storage.Patch, opts ...client.PatchOption) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: patch.Namespace, Name: patch.Name}}
	return claim, f.Client.Patch(f.Ctx, claim, client.RawPatch(patch.Type, patch.Data), opts...)
}

// check gives the verdict for a pod that mounts the claim, with the template's spec wanted of it.
func (f *fixture) check(t *testing.T, claim, template *corev1.PersistentVolumeClaim) storage.Result {
	t.Helper()
	classes := &storagev1.StorageClassList{}
	require.NoError(t, f.Client.List(f.Ctx, classes))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: strings.TrimPrefix(claim.Name, "data-")}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
	}}}
	workload := f.workload
	workload.Templates = []corev1.PersistentVolumeClaim{*template}
	workload.Templates[0].Name = "data"
	result, err := storage.Check(pod, workload,
		storage.Cluster{
			Claims:  &corev1.PersistentVolumeClaimList{Items: []corev1.PersistentVolumeClaim{*claim}},
			Classes: classes,
			Version: f.Version,
			// From 1.34 the version alone has to give the right answer.
			AttributesClassGate: f.hasAttributes && f.Minor < 34,
		})
	require.NoError(t, err)
	return result
}
