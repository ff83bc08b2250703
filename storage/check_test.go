package storage_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/storage"
)

func setWith(templates ...pvc) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	set.Spec.VolumeClaimTemplates = templates
	set.Spec.Template.Spec.Volumes = []corev1.Volume{mount("own", "own-db-0")}
	return set
}

func terminating(pod *corev1.Pod) *corev1.Pod {
	pod.DeletionTimestamp = &metav1.Time{}
	return pod
}

func TestPodVolumesAgainstTheTemplates(t *testing.T) {
	data := mount("data", "data-db-0")
	for _, tc := range []struct {
		name    string
		pod     *corev1.Pod
		action  storage.Action
		reasons string
	}{
		{"match", podWith(data), storage.None, ""},
		{"template added", podWith(), storage.RecreatePod, "VolumeMissing"},
		{"volume is not a claim", podWith(corev1.Volume{Name: "data"}), storage.RecreatePod, "VolumeNotAClaim"},
		{"volume is another pod's claim", podWith(mount("data", "data-db-1")), storage.RecreatePod, "WrongClaim"},
		{"template removed", podWith(data, mount("logs", "logs-db-0")), storage.None, "LeftOver"},
		{"template renamed", podWith(mount("logs", "logs-db-0")), storage.RecreatePod, "VolumeMissing LeftOver"},
		{"injected and own claims", podWith(data, mount("shared", "team-cache"), mount("own", "own-db-0")), storage.None, ""},
		{"mismatch on a terminating pod", terminating(podWith()), storage.Wait, "VolumeMissing"},
		{"match on a terminating pod", terminating(podWith(data)), storage.None, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			result, err := storage.CheckStatefulSet(tc.pod, setWith(template("data")), storage.Cluster{})
			require.NoError(t, err)
			assert.Equal(t, tc.action, result.Action)
			assert.Equal(t, tc.reasons, reasons(result))
		})
	}
}

func TestStrongestActionWins(t *testing.T) {
	data := mount("data", "data-db-0")
	for _, tc := range []struct {
		name    string
		pod     *corev1.Pod
		size    string
		action  storage.Action
		patches int
	}{
		{"a new pod does not wait for its new claim", podWith(data), "2Gi", storage.RecreatePod, 0},
		{"an expansion goes along with a new pod", podWith(data), "3Gi", storage.RecreatePod, 1},
		{"an impossible change deletes nothing", podWith(data), "1Gi", storage.Impossible, 0},
		{"a terminating pod's claim does not grow", terminating(podWith(data)), "3Gi", storage.Wait, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			result, err := storage.CheckStatefulSet(tc.pod, setWith(template("data", size(tc.size)), template("logs")), clusterWith(claim()))
			require.NoError(t, err)
			assert.Equal(t, tc.action, result.Action)
			assert.Len(t, result.Patches, tc.patches)
		})
	}
}

func TestNamingRules(t *testing.T) {
	ordinal, prefix := storage.ByOrdinal("db"), storage.ByPrefix("db", map[string]string{"data": "disk"})
	for _, tc := range []struct {
		rule                storage.NamingRule
		template, pod, want string
	}{
		{ordinal, "data", "db-0", "data-db-0"},
		{ordinal, "data", "db-12", "data-db-12"},
		{ordinal, "data", "db", ""},
		{ordinal, "data", "db-x7k2p", ""},
		{ordinal, "data", "db-007", ""},
		{ordinal, "data", "db--1", ""},
		{ordinal, "data", "db-99999999999", ""},
		{ordinal, "data", "other-0", ""},
		{ordinal, "data", "0", ""},
		{prefix, "data", "db-0", "disk-0"},
		{prefix, "data", "db-large-3", "disk-large-3"},
		{prefix, "logs", "db-large-3", "logs-db-large-3"},
		{prefix, "data", "other-0", ""},
		{prefix, "data", "db-", ""},
	} {
		got, err := tc.rule(tc.template, tc.pod)
		assert.Equal(t, tc.want, got)
		if tc.want == "" {
			assert.ErrorContains(t, err, "has no ordinal", tc.pod)
		} else {
			assert.NoError(t, err)
		}
	}
}

func TestBadInputIsAnErrorAndNoVerdict(t *testing.T) {
	one := []pvc{template("data")}
	for want, tc := range map[string]struct {
		pod      *corev1.Pod
		workload storage.Workload
	}{
		"the pod is nil":                {nil, storage.Workload{}},
		"has no name":                   {&corev1.Pod{}, storage.Workload{}},
		"claim template 0 has no name":  {podWith(), storage.Workload{Templates: []pvc{{}}}},
		"two claim templates are named": {podWith(), storage.Workload{Templates: append(one, one...)}},
		"must be greater than zero":     {podWith(), storage.Workload{Templates: []pvc{template("data", size("0"))}}},
		`pod "db-0" has no ordinal`:     {podWith(), storage.Workload{Templates: one, Naming: storage.ByOrdinal("web")}},
		"returned an empty name":        {podWith(), storage.Workload{Templates: one, Naming: func(_, _ string) (string, error) { return "", nil }}},
	} {
		result, err := storage.Check(tc.pod, tc.workload, clusterWith())
		assert.ErrorContains(t, err, want)
		assert.Zero(t, result)
	}
	_, err := storage.CheckStatefulSet(podWith(), nil, storage.Cluster{})
	assert.ErrorContains(t, err, "the StatefulSet is nil")
}
