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
	f := newFixture(t)
	from := func(minor int, after, before storage.Reason) storage.Reason {
		if f.Minor >= minor {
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
		{name: "grow in a fixed class", created: class(f.fixed), template: size("3Gi"), want: storage.ClassCannotExpand},
		{name: "grow in a missing class", created: class("missing"), template: size("3Gi"), want: storage.ClassCannotExpand},
		{name: "grow with no class", created: class(""), template: size("3Gi"), want: storage.ClassCannotExpand},
		{name: "shrink", template: size("1Gi"), want: storage.SizeLowered},
		{name: "lower an expansion to the capacity", requested: size("4Gi"), template: size("2Gi"), want: storage.SizeLowered},
		{name: "lower an expansion above the capacity", requested: size("4Gi"), template: size("3Gi"), want: from(32, storage.ExpansionLowered, storage.SizeLowered)},
		{name: "change class", template: class(f.fixed), want: storage.ClassChanged},
		{name: "change access modes", want: storage.AccessModesChanged, template: func(c *corev1.PersistentVolumeClaim) {
			c.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		}},
		{name: "change volume mode", want: storage.VolumeModeChanged, template: func(c *corev1.PersistentVolumeClaim) {
			c.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock)
		}},
		{name: "first attributes class", template: attributes("gold"), want: f.ifAttributes(storage.AttributesClassChanged, storage.AttributesClassUnsupported)},
		{name: "attributes class before binding", needsAttributes: true, unbound: true, template: attributes("gold"), want: storage.ClaimNotBound},
		{name: "another attributes class", needsAttributes: true, created: attributes("gold"), template: attributes("iron"), want: storage.AttributesClassChanged},
		{name: "remove an applied attributes class", needsAttributes: true, created: attributes("gold"), template: attributes(""), want: storage.AttributesClassRemoved},
		{
			name: "withdraw a requested attributes class", needsAttributes: true, requested: attributes("gold"), template: attributes(""),
			want: from(34, storage.AttributesClassChanged, storage.AttributesClassRemoved),
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if tc.needsAttributes && !f.hasAttributes {
				t.Skip("the server has no attributes classes")
			}
			claim := f.createClaim(t, tc.created, !tc.unbound)
			if tc.requested != nil {
				require.NoError(t, f.change(claim, tc.requested))
			}
			template := claim.DeepCopy()
			tc.template(template)

			result := f.check(t, claim, template)
			require.Len(t, result.Mismatches, 1)
			assert.Equal(t, tc.want, result.Mismatches[0].Reason)

			tried := claim.DeepCopy()
			err := f.change(tried, tc.template, client.DryRunAll)
			require.True(t, err == nil || apierrors.IsInvalid(err) || apierrors.IsForbidden(err), "%v", err)
			taken := err == nil && equality.Semantic.DeepEqual(tried.Spec, template.Spec)
			require.Equal(t, taken, result.Action == storage.PatchClaims, "the verdict is %s and the server said: %v", result.Action, err)
			if !taken {
				assert.Empty(t, result.Patches)
				return
			}

			require.Len(t, result.Patches, 1)
			patched, err := f.send(result.Patches[0])
			for apierrors.IsConflict(err) {
				// Kubernetes' own controllers write to a new claim too, so decide again, as a caller would.
				require.NoError(t, f.Client.Get(f.Ctx, client.ObjectKeyFromObject(claim), claim))
				result = f.check(t, claim, template)
				require.Len(t, result.Patches, 1)
				patched, err = f.send(result.Patches[0])
			}
			require.NoError(t, err)
			assert.True(t, equality.Semantic.DeepEqual(template.Spec, patched.Spec), "patched to %v", patched.Spec)
			assert.Contains(t, []storage.Action{storage.Wait, storage.None}, f.check(t, patched, template).Action)
		})
	}
}

func TestPatchDecidedOnAStaleClaimConflicts(t *testing.T) {
	f := newFixture(t)
	claim := f.createClaim(t, nil, true)
	template := claim.DeepCopy()
	size("3Gi")(template)
	result := f.check(t, claim, template)
	require.Len(t, result.Patches, 1)

	require.NoError(t, f.change(claim, size("5Gi")))
	_, err := f.send(result.Patches[0])
	assert.True(t, apierrors.IsConflict(err), "%v", err)
}

func TestServerDefaultsAreNoMismatch(t *testing.T) {
	f := newFixture(t)
	template := &corev1.PersistentVolumeClaim{}
	template.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	size("2048Mi")(template)
	assert.Equal(t, storage.Result{Action: storage.None}, f.check(t, f.createClaim(t, nil, true), template))
}
