package storage_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/storage"
)

func checkOne(want, live pvc, adjust func(*storage.Cluster)) (storage.Result, error) {
	cluster := clusterWith(live)
	if adjust != nil {
		adjust(&cluster)
	}
	return storage.Check(podWith(mount("data", "data-db-0")), storage.Workload{Templates: []pvc{want}}, cluster)
}

func TestClaimAgainstItsTemplate(t *testing.T) {
	on := func(v string) func(*storage.Cluster) {
		return func(c *storage.Cluster) { c.Version = version.MustParseSemantic(v) }
	}
	grow := edits{size("3Gi")}
	const to3Gi = `{"resources":{"requests":{"storage":"3Gi"}}}`
	for _, tc := range []struct {
		name            string
		template, claim edits
		cluster         func(*storage.Cluster)
		action          storage.Action
		reasons         string
		patch, says     string
	}{
		{name: "no class named, and the claim has the default", action: storage.None},
		{name: "another spelling of the size", template: edits{size("2048Mi")}, action: storage.None},
		{name: "access modes reordered", template: edits{modes("ReadOnlyMany", "ReadWriteOnce")}, claim: edits{modes("ReadWriteOnce", "ReadOnlyMany")}, action: storage.None},
		{name: "class by annotation", template: edits{class("fixed")}, action: storage.None, claim: edits{func(c *pvc) {
			c.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: "fixed"}
		}}},
		{name: "raised within what the volume holds", template: grow, claim: edits{class("fixed"), capacity("5Gi")}, action: storage.None},

		{name: "size raised", template: grow, action: storage.PatchClaims, reasons: "SizeRaised", patch: to3Gi, says: "from 2Gi to 3Gi"},
		{name: "size raised with classes unknown", template: grow, claim: edits{class("fixed")}, cluster: func(c *storage.Cluster) { c.Classes = nil }, action: storage.PatchClaims, reasons: "SizeRaised", patch: to3Gi},
		{name: "size raised before binding", template: grow, claim: edits{phase("Pending")}, action: storage.Wait, reasons: "ClaimNotBound"},
		{name: "expansion under way", template: grow, claim: grow, action: storage.Wait, reasons: "ExpansionInProgress"},
		{name: "expansion with a passing error", template: grow, claim: edits{size("3Gi"), condition("ControllerResizeError", "busy")}, action: storage.Wait, reasons: "ExpansionInProgress", says: ": busy"},
		{name: "file system pending by condition", template: grow, claim: edits{size("3Gi"), condition("FileSystemResizePending", "")}, action: storage.Wait, reasons: "FileSystemResizePending"},
		{name: "file system pending by state", template: grow, claim: edits{size("3Gi"), state("NodeResizePending")}, action: storage.Wait, reasons: "FileSystemResizePending"},
		{name: "expansion infeasible", template: grow, claim: edits{size("3Gi"), tried("3Gi"), state("ControllerResizeInfeasible"), condition("ControllerResizeError", "too big")}, action: storage.Impossible, reasons: "ExpansionFailed", says: ": too big"},
		{name: "expansion failed, as older servers say it", template: grow, claim: edits{size("3Gi"), state("ControllerResizeFailed")}, action: storage.Impossible, reasons: "ExpansionFailed"},
		{name: "expansion failed on the node", template: grow, claim: edits{size("3Gi"), state("NodeResizeInfeasible")}, action: storage.Impossible, reasons: "ExpansionFailed"},
		{name: "failure of an earlier size", template: grow, claim: edits{size("3Gi"), tried("9Gi"), state("ControllerResizeInfeasible")}, action: storage.Wait, reasons: "ExpansionInProgress"},
		{name: "expansion done", template: grow, claim: edits{size("3Gi"), capacity("3Gi")}, action: storage.None},

		{name: "size lowered", template: edits{size("1Gi")}, action: storage.Impossible, reasons: "SizeLowered"},
		{name: "size lowered before binding", template: edits{size("1Gi")}, claim: edits{phase("Pending")}, action: storage.Impossible, reasons: "ClaimNotBound SizeLowered"},
		{name: "expansion lowered to the capacity", claim: edits{size("9Gi")}, action: storage.Impossible, reasons: "SizeLowered"},
		{name: "expansion lowered on 1.32", template: grow, claim: edits{size("9Gi")}, cluster: on("v1.32.0-eks-1"), action: storage.PatchClaims, reasons: "ExpansionLowered", patch: to3Gi},
		{name: "expansion lowered on 1.31", template: grow, claim: edits{size("9Gi")}, cluster: on("v1.31.4"), action: storage.Impossible, reasons: "SizeLowered"},
		{name: "class cannot expand", template: grow, claim: edits{class("fixed")}, action: storage.Impossible, reasons: "ClassCannotExpand", says: "allowVolumeExpansion"},
		{name: "class is missing", template: grow, claim: edits{class("gone")}, action: storage.Impossible, reasons: "ClassCannotExpand", says: "does not exist"},
		{name: "claim has no class", template: grow, claim: edits{class("")}, action: storage.Impossible, reasons: "ClassCannotExpand", says: "no storage class"},
		{name: "class changed", template: edits{class("fixed")}, action: storage.Impossible, reasons: "ClassChanged"},
		{name: "empty class is not the default", template: edits{class("")}, action: storage.Impossible, reasons: "ClassChanged"},
		{name: "access modes changed", template: edits{modes("ReadWriteMany")}, action: storage.Impossible, reasons: "AccessModesChanged"},
		{name: "volume mode changed", template: edits{volumeMode("Block")}, action: storage.Impossible, reasons: "VolumeModeChanged"},
		{name: "no expansion beside an impossible change", template: edits{size("3Gi"), class("fixed")}, action: storage.Impossible, reasons: "ClassChanged SizeRaised"},

		{name: "claim only in another namespace", claim: edits{func(c *pvc) { c.Namespace = "other" }}, action: storage.Wait, reasons: "ClaimMissing"},
		{name: "claim terminating", template: grow, claim: edits{func(c *pvc) { c.DeletionTimestamp = &metav1.Time{} }}, action: storage.Wait, reasons: "ClaimTerminating"},
		{name: "claim lost", claim: edits{phase("Lost")}, action: storage.Impossible, reasons: "ClaimLost"},

		{name: "no attributes class named", claim: edits{attrs("gold")}, action: storage.None},
		{name: "rejected attributes class dropped", claim: edits{attrs("gold"), rejected("gold")}, action: storage.PatchClaims, reasons: "AttributesClassChanged", patch: `{"volumeAttributesClassName":""}`},
		{name: "dropped on 1.33", claim: edits{attrs("gold"), rejected("gold")}, cluster: on("v1.33.4"), action: storage.None},
		{name: "dropped on an unknown version", claim: edits{attrs("gold"), rejected("gold")}, cluster: func(c *storage.Cluster) { c.Version = nil }, action: storage.None},
		{name: "dropped after another was applied", claim: edits{attrs("gold"), rejected("gold"), applied("iron")}, action: storage.None},
		{name: "attributes class applied", template: edits{attrs("gold")}, claim: edits{attrs("gold"), applied("gold")}, action: storage.None},
		{
			name: "size and attributes class in one patch", template: edits{size("3Gi"), attrs("gold")}, action: storage.PatchClaims, reasons: "SizeRaised AttributesClassChanged",
			patch: `{"resources":{"requests":{"storage":"3Gi"}},"volumeAttributesClassName":"gold"}`,
		},
		{name: "attributes class on 1.33", template: edits{attrs("gold")}, cluster: on("v1.33.4"), action: storage.Impossible, reasons: "AttributesClassUnsupported"},
		{
			name: "attributes class with the gate", template: edits{attrs("gold")}, action: storage.PatchClaims, reasons: "AttributesClassChanged",
			cluster: func(c *storage.Cluster) { c.Version, c.AttributesClassGate = nil, true }, patch: `{"volumeAttributesClassName":"gold"}`,
		},
		{name: "attributes change under way", template: edits{attrs("gold")}, claim: edits{attrs("gold"), rejected("iron")}, action: storage.Wait, reasons: "AttributesChangeInProgress"},
		{name: "attributes change rejected", template: edits{attrs("gold")}, claim: edits{attrs("gold"), rejected("gold")}, action: storage.Impossible, reasons: "AttributesChangeFailed"},
		{name: "applied attributes class removed", template: edits{attrs("")}, claim: edits{attrs("gold"), applied("gold")}, action: storage.Impossible, reasons: "AttributesClassRemoved"},
		{name: "requested attributes class withdrawn", template: edits{attrs("")}, claim: edits{attrs("gold")}, action: storage.PatchClaims, reasons: "AttributesClassChanged", patch: `{"volumeAttributesClassName":""}`},
		{name: "the same on 1.33", template: edits{attrs("")}, claim: edits{attrs("gold")}, cluster: on("v1.33.4"), action: storage.Impossible, reasons: "AttributesClassRemoved"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			want, live := template("data", tc.template...), claim(tc.claim...)
			result, err := checkOne(want, live, tc.cluster)
			require.NoError(t, err)
			assert.Equal(t, tc.action, result.Action)
			require.Equal(t, tc.reasons, reasons(result))
			if tc.says != "" {
				assert.Contains(t, result.Mismatches[0].Message, tc.says)
			}
			var patches []storage.Patch
			if tc.patch != "" {
				data := `{"metadata":{"uid":"u","resourceVersion":"7"},"spec":` + tc.patch + `}`
				patches = append(patches, storage.Patch{Namespace: "shop", Name: "data-db-0", Type: types.MergePatchType, Data: []byte(data)})
			}
			assert.Equal(t, patches, result.Patches)
			assert.Equal(t, template("data", tc.template...), want)
			assert.Equal(t, claim(tc.claim...), live)
		})
	}
}

func TestUnknownVersionIsAnErrorWhereItDecides(t *testing.T) {
	for name, tc := range map[string]struct{ template, claim edit }{
		"expansion lowered":          {size("3Gi"), size("9Gi")},
		"first attributes class":     {attrs("gold"), size("2Gi")},
		"attributes class withdrawn": {attrs(""), attrs("gold")},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := checkOne(template("data", tc.template), claim(tc.claim), func(c *storage.Cluster) { c.Version = nil })
			assert.ErrorContains(t, err, "supply Cluster.Version")
			assert.Zero(t, result)
		})
	}
}
