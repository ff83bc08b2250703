package storage_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/storage"
)

func data(changes ...edit) []pvc { return []pvc{template("data", changes...)} }

func TestTemplatesAgainstTemplates(t *testing.T) {
	for _, tc := range []struct {
		name     string
		from, to []pvc
		action   storage.Action
		reasons  string
	}{
		{"reordered and respelled", append(data(), template("logs")), append([]pvc{template("logs")}, data(size("2048Mi"), volumeMode("Filesystem"))...), storage.None, ""},
		{"class and attributes class left out", data(class("a"), attrs("gold")), data(), storage.None, ""},
		{"added", nil, data(), storage.RecreatePod, "VolumeMissing"},
		{"removed", data(), nil, storage.None, "LeftOver"},
		{"size raised", data(), data(size("3Gi")), storage.PatchClaims, "SizeRaised"},
		{"size raised with no class", data(class("")), data(class(""), size("3Gi")), storage.Impossible, "ClassCannotExpand"},
		{"size lowered", data(), data(size("1Gi")), storage.Impossible, "SizeLowered"},
		{"class named", data(), data(class("a")), storage.Impossible, "ClassChanged"},
		{"attributes class set", data(), data(attrs("gold")), storage.PatchClaims, "AttributesClassChanged"},
		{"attributes class emptied", data(attrs("gold")), data(attrs("")), storage.Impossible, "AttributesClassRemoved"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			result, err := storage.Compare(tc.from, tc.to, storage.Cluster{AttributesClassGate: true})
			require.NoError(t, err)
			assert.Equal(t, tc.action, result.Action)
			assert.Equal(t, tc.reasons, reasons(result))
			assert.Empty(t, result.Patches)
		})
	}
}

func TestCompareGoesByTheCluster(t *testing.T) {
	cluster := storage.Cluster{Version: version.MajorMinor(1, 30), Classes: &storagev1.StorageClassList{}}
	result, err := storage.Compare(data(class("a")), data(class("a"), size("3Gi"), attrs("gold")), cluster)
	require.NoError(t, err)
	assert.Equal(t, "ClassCannotExpand AttributesClassUnsupported", reasons(result))
}

func TestCompareNamesTheInvalidSide(t *testing.T) {
	for want, sides := range map[string][2][]pvc{
		"old templates: claim template 0 has no name":          {{{}}, nil},
		"new templates: two claim templates":                   {nil, append(data(), data()...)},
		`new templates: claim template "data": spec.resources`: {data(), data(size("-1Gi"))},
	} {
		_, err := storage.Compare(sides[0], sides[1], storage.Cluster{})
		assert.ErrorContains(t, err, want)
	}
}

func TestAnAbsurdSizeIsRefusedWhereverItStands(t *testing.T) {
	const absurd = "1e999999999"
	_, oldErr := storage.Compare(data(size(absurd)), data(), storage.Cluster{})
	_, newErr := storage.Compare(data(), data(size(absurd)), storage.Cluster{})
	errs := []error{oldErr, newErr}
	for _, c := range []struct{ template, claim edits }{
		{template: edits{size(absurd)}}, {claim: edits{size(absurd)}}, {claim: edits{capacity(absurd)}}, {claim: edits{tried(absurd)}},
	} {
		_, err := storage.Check(podWith(mount("data", "data-db-0")), storage.Workload{Templates: data(c.template...)}, clusterWith(claim(c.claim...)))
		errs = append(errs, err)
	}
	for _, err := range errs {
		assert.ErrorContains(t, err, "out of range")
	}
}
