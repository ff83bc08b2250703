// Package claims checks the storage package's verdicts against a real API server.
package claims

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/storage"
)

type edit = func(*corev1.PersistentVolumeClaim)

func size(value string) edit {
	return func(c *corev1.PersistentVolumeClaim) {
		c.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(value)}
	}
}

func class(name string) edit {
	return func(c *corev1.PersistentVolumeClaim) { c.Spec.StorageClassName = &name }
}

func attributes(name string) edit {
	return func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeAttributesClassName = &name }
}

// Each claim starts as 2Gi of an expandable class. The verdict on a changed template is compared
// with what the server does when asked for that change, and a verdict's patch is then sent.
func TestVerdictsAgreeWithTheServer(t *testing.T) {
	b := newBench(t)
	from := func(minor int, after, before storage.Reason) storage.Reason {
		if b.Minor >= minor {
			return after
		}
		return before
	}
	for _, tc := range []struct {
		name    string
		unbound bool
		// created shapes the claim before it is created, and requested after it is bound.
		created, requested, template edit
		needsAttributes              bool
		want                         storage.Reason
	}{
		{name: "grow", template: size("3Gi"), want: storage.SizeRaised},
		{name: "grow during an expansion", requested: size("3Gi"), template: size("4Gi"), want: storage.SizeRaised},
		{name: "grow before binding", unbound: true, template: size("3Gi"), want: storage.ClaimNotBound},
		{name: "grow in a fixed class", created: class(b.fixed), template: size("3Gi"), want: storage.ClassCannotExpand},
		{name: "grow in a missing class", created: class("missing"), template: size("3Gi"), want: storage.ClassCannotExpand},
		{name: "grow with no class", created: class(""), template: size("3Gi"), want: storage.ClassCannotExpand},
		{name: "shrink", template: size("1Gi"), want: storage.SizeLowered},
		{name: "lower an expansion to the capacity", requested: size("4Gi"), template: size("2Gi"), want: storage.SizeLowered},
		{name: "lower an expansion above the capacity", requested: size("4Gi"), template: size("3Gi"), want: from(32, storage.ExpansionLowered, storage.SizeLowered)},
		{name: "change class", template: class(b.fixed), want: storage.ClassChanged},
		{name: "change access modes", want: storage.AccessModesChanged, template: func(c *corev1.PersistentVolumeClaim) {
			c.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		}},
		{name: "change volume mode", want: storage.VolumeModeChanged, template: func(c *corev1.PersistentVolumeClaim) {
			c.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock)
		}},
		{name: "first attributes class", template: attributes("gold"), want: b.ifAttributes(storage.AttributesClassChanged, storage.AttributesClassUnsupported)},
		{name: "attributes class before binding", needsAttributes: true, unbound: true, template: attributes("gold"), want: storage.ClaimNotBound},
		{name: "another attributes class", needsAttributes: true, created: attributes("gold"), template: attributes("iron"), want: storage.AttributesClassChanged},
		{name: "remove an applied attributes class", needsAttributes: true, created: attributes("gold"), template: attributes(""), want: storage.AttributesClassRemoved},
		{
			name: "withdraw a requested attributes class", needsAttributes: true, requested: attributes("gold"), template: attributes(""),
			want: from(34, storage.AttributesClassChanged, storage.AttributesClassRemoved),
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if tc.needsAttributes && !b.hasAttributes {
				t.Skip("the server has no attributes classes")
			}
			claim := b.createClaim(t, tc.created, !tc.unbound)
			if tc.requested != nil {
				require.NoError(t, b.change(claim, tc.requested))
			}
			template := claim.DeepCopy()
			tc.template(template)

			result := b.check(t, claim, template)
			require.Len(t, result.Mismatches, 1)
			assert.Equal(t, tc.want, result.Mismatches[0].Reason)

			tried := claim.DeepCopy()
			err := b.change(tried, tc.template, client.DryRunAll)
			require.True(t, err == nil || apierrors.IsInvalid(err) || apierrors.IsForbidden(err), "%v", err)
			taken := err == nil && equality.Semantic.DeepEqual(tried.Spec, template.Spec)
			require.Equal(t, taken, result.Action == storage.PatchClaims, "the verdict is %s and the server said: %v", result.Action, err)
			if !taken {
				assert.Empty(t, result.Patches)
				return
			}

			require.Len(t, result.Patches, 1)
			patched, err := b.send(result.Patches[0])
			require.NoError(t, err)
			assert.True(t, equality.Semantic.DeepEqual(template.Spec, patched.Spec), "patched to %v", patched.Spec)
			assert.Contains(t, []storage.Action{storage.Wait, storage.None}, b.check(t, patched, template).Action)
		})
	}
}

func TestPatchDecidedOnAStaleClaimConflicts(t *testing.T) {
	b := newBench(t)
	claim := b.createClaim(t, nil, true)
	template := claim.DeepCopy()
	size("3Gi")(template)
	result := b.check(t, claim, template)
	require.Len(t, result.Patches, 1)

	require.NoError(t, b.change(claim, size("5Gi")))
	_, err := b.send(result.Patches[0])
	assert.True(t, apierrors.IsConflict(err), "%v", err)
}

func TestServerDefaultsAreNoMismatch(t *testing.T) {
	b := newBench(t)
	template := &corev1.PersistentVolumeClaim{}
	template.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	size("2048Mi")(template)
	assert.Equal(t, storage.Result{Action: storage.None}, b.check(t, b.createClaim(t, nil, true), template))
}
