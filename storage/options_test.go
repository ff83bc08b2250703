package storage_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/storage"
)

func TestOptionsForGrownClaimsAndMetadata(t *testing.T) {
	label := func(key, value string) edit { return func(c *pvc) { c.Labels = map[string]string{key: value} } }
	annotation := func(key, value string) edit { return func(c *pvc) { c.Annotations = map[string]string{key: value} } }
	grown := edits{size("3Gi"), capacity("3Gi")}
	const identity = `{"metadata":{"uid":"u","resourceVersion":"7"`
	for name, tc := range map[string]struct {
		template, claim edits
		noVolume        bool
		// without has the reasons with neither option set.
		without, reasons string
		action           storage.Action
		patch            string
	}{
		"grown":                    {claim: grown, without: "SizeLowered", action: storage.None},
		"growing":                  {claim: edits{size("3Gi")}, without: "SizeLowered", action: storage.None},
		"failed to grow":           {claim: edits{size("3Gi"), state("ControllerResizeInfeasible")}, without: "SizeLowered", action: storage.None},
		"larger before binding":    {claim: edits{size("3Gi"), phase("Pending")}, without: "ClaimNotBound SizeLowered", reasons: "ClaimNotBound", action: storage.Wait},
		"growing past a new size":  {template: edits{size("3Gi")}, claim: edits{size("4Gi")}, without: "ExpansionLowered", reasons: "ExpansionInProgress", action: storage.Wait},
		"grown, in another class":  {template: edits{class("fixed")}, claim: grown, without: "ClassChanged SizeLowered", reasons: "ClassChanged", action: storage.Impossible},
		"grown, and not in a pod":  {claim: grown, noVolume: true, without: "VolumeMissing SizeLowered", reasons: "VolumeMissing", action: storage.RecreatePod},
		"grown, and then outgrown": {template: edits{size("4Gi")}, claim: grown, without: "SizeRaised", reasons: "SizeRaised", action: storage.PatchClaims, patch: `},"spec":{"resources":{"requests":{"storage":"4Gi"}}}}`},
		"failed short of a new size": {
			template: edits{size("3Gi")}, claim: edits{size("4Gi"), state("ControllerResizeInfeasible")}, without: "ExpansionLowered",
			reasons: "ExpansionLowered", action: storage.PatchClaims, patch: `},"spec":{"resources":{"requests":{"storage":"3Gi"}}}}`,
		},
		"grown, with a new attributes class": {
			template: edits{attrs("gold")}, claim: grown, without: "SizeLowered AttributesClassChanged",
			reasons: "AttributesClassChanged", action: storage.PatchClaims, patch: `},"spec":{"volumeAttributesClassName":"gold"}}`,
		},

		"a label added":        {template: edits{label("a", "")}, claim: edits{label("b", "c")}, reasons: string(storage.LabelsChanged), action: storage.PatchClaims, patch: `,"labels":{"a":""}},"spec":{}}`},
		"a label removed":      {claim: edits{label("a", "b")}, action: storage.None},
		"a label copied":       {template: edits{label("a", "b")}, claim: edits{label("a", "b")}, action: storage.None},
		"the class annotation": {template: edits{annotation(corev1.BetaStorageClassAnnotation, "growing")}, action: storage.None},
		"an annotation changed before binding": {
			template: edits{annotation("a", `"`)}, claim: edits{annotation("a", "b"), phase("Pending")}, without: "ClaimNotBound",
			reasons: string(storage.AnnotationsChanged) + " ClaimNotBound", action: storage.PatchClaims, patch: `,"annotations":{"a":"\""}},"spec":{}}`,
		},
		"a label and a size in one patch": {
			template: edits{label("a", "b"), size("3Gi")}, without: "SizeRaised", reasons: "LabelsChanged SizeRaised",
			action: storage.PatchClaims, patch: `,"labels":{"a":"b"}},"spec":{"resources":{"requests":{"storage":"3Gi"}}}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod, cluster := podWith(mount("data", "data-db-0")), clusterWith(claim(tc.claim...))
			if tc.noVolume {
				pod = podWith()
			}
			workload := storage.Workload{Templates: []pvc{template("data", tc.template...)}}
			result, err := storage.Check(pod, workload, cluster)
			require.NoError(t, err)
			assert.Equal(t, tc.without, reasons(result))

			workload.AcceptGrown, workload.CopyMetadata = true, true
			result, err = storage.Check(pod, workload, cluster)
			require.NoError(t, err)
			assert.Equal(t, tc.reasons, reasons(result))
			assert.Equal(t, tc.action, result.Action)
			assert.Equal(t, template("data", tc.template...), workload.Templates[0])
			if tc.patch == "" {
				assert.Empty(t, result.Patches)
				return
			}
			require.Len(t, result.Patches, 1)
			assert.Equal(t, identity+tc.patch, string(result.Patches[0].Data))
		})
	}
}
