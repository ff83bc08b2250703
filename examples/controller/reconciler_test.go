package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

const (
	image  = "template/spec/containers/0/image"
	cpu    = "template/spec/containers/0/resources/requests/cpu"
	claims = `[{metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]`
	mode   = `{annotations: {mode: fast}}`
)

type edit = map[string]string

func TestAnEditEndsWithinTheBudget(t *testing.T) {
	for name, c := range map[string]struct {
		edit edit
		// reason is the set's at the end, and message a part of its message.
		reason, message string
		// fewest is the lowest number of available pods, and deleted why they all were.
		fewest  int
		deleted string
	}{
		"an image goes in place":        {edit: edit{image: "app:v2"}, reason: "Done", fewest: 2},
		"a percentage rounds up":        {edit: edit{image: "app:v2", "maxUnavailable": "50%"}, reason: "Done", fewest: 1},
		"a resize takes no pod down":    {edit: edit{cpu: "20m"}, reason: "Done", fewest: 3},
		"a pre-pulled image":            {edit: edit{image: "app:v2", "prePull": "true"}, reason: "Done", fewest: 2},
		"a bad image stops at one pod":  {edit: edit{image: "app:typo"}, reason: "ImagePullFailed", message: "web-2", fewest: 2},
		"pre-pull catches a bad image":  {edit: edit{image: "app:typo", "prePull": "true"}, reason: "ImagePullFailed", fewest: 3},
		"an immutable field recreates":  {edit: edit{"template/spec/hostname": "h"}, reason: "Done", fewest: 2, deleted: "ImmutableField"},
		"the policy recreates":          {edit: edit{image: "app:v2", "updatePolicy": "AlwaysRecreate"}, reason: "Done", fewest: 2, deleted: "Policy"},
		"the policy blocks a field":     {edit: edit{"template/spec/hostname": "h", "updatePolicy": "InPlaceOnly"}, reason: "ImmutableField", message: "Blocked", fewest: 3},
		"the policy blocks a claim":     {edit: edit{"claimTemplates": claims, "updatePolicy": "InPlaceOnly"}, reason: "VolumeMissing", message: "Blocked", fewest: 3},
		"a stale env var recreates":     {edit: edit{"template/metadata": mode}, reason: "Done", fewest: 2, deleted: "StaleEnv"},
		"a stale env var restarts":      {edit: edit{"template/metadata": mode, "staleEnv": "restart"}, reason: "Done", fewest: 2},
		"a stale env var is ignored":    {edit: edit{"template/metadata": mode, "staleEnv": "ignore"}, reason: "Done", fewest: 3},
		"more replicas":                 {edit: edit{"replicas": "5"}, reason: "Done", fewest: 3},
		"no replicas":                   {edit: edit{"replicas": "0"}, reason: "Done", deleted: "ScaledDown"},
		"a template that is no pod's":   {edit: edit{"template/spec/containers": "7"}, reason: "InvalidSpec", message: "containers", fewest: 3},
		"an empty image":                {edit: edit{image: `""`}, reason: "InvalidSpec", message: "image is empty", fewest: 3},
		"a budget of nothing":           {edit: edit{"maxUnavailable": "0"}, reason: "InvalidSpec", message: "maxUnavailable is 0", fewest: 3},
		"an unknown staleEnv":           {edit: edit{"staleEnv": "agent"}, reason: "InvalidSpec", message: `staleEnv "agent"`, fewest: 3},
		"a claim template with no size": {edit: edit{"claimTemplates": "[{metadata: {name: data}}]"}, reason: "InvalidSpec", message: `"data"`, fewest: 3},
		"a pod that the server refuses": {edit: edit{"template/spec/containers/0/name": "Not_A_Name"}, reason: "Error", message: "Not_A_Name", fewest: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			fewest := r.watchAvailability()
			r.edit(c.edit)
			assert.Contains(t, r.waitFor(c.reason).Message, c.message)
			if c.reason == "Done" {
				assert.Len(t, r.pods(), int(r.set.Spec.Replicas))
				assert.Equal(t, r.set.Spec.Replicas, r.set.Status.UpdatedReplicas)
			}
			assert.Equal(t, c.fewest, fewest())
			if c.deleted == "" {
				assert.Zero(t, r.deletes())
				return
			}
			assert.Equal(t, replicas, r.metric("podset_pod_deletes_total", c.deleted))
			r.waitForEvents(c.deleted, replicas)
			assert.Equal(t, replicas, r.deletes())
		})
	}
}

func TestMetricsCountOutcomesAndTimePhases(t *testing.T) {
	r := newRig(t)
	done := r.metric("podset_pod_outcomes_total", "")
	r.edit(edit{image: "app:v2"})
	r.waitFor("Done")
	assert.GreaterOrEqual(t, r.metric("podset_pod_outcomes_total", ""), done+replicas)
	held := r.metric("podset_pod_outcomes_total", "Held")
	assert.GreaterOrEqual(t, held, replicas-1)
	assert.Equal(t, held, r.metric("podset_pod_phase_seconds", "Held"))
}

func TestAnInvalidEditLeavesNoPodDrained(t *testing.T) {
	r := newRig(t)
	allow := r.failPatches("pods", `"image":"app:v2"`)
	r.edit(edit{image: "app:v2"})
	r.waitFor("Error")
	require.True(t, inplace.Unavailable(&r.pods()[replicas-1]))
	r.edit(edit{image: `""`})
	r.waitForEvents("InvalidSpec", 1)
	allow()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for _, pod := range r.pods() {
			assert.Equal(t, "app:v2", pod.Spec.Containers[0].Image)
			assert.False(t, inplace.Unavailable(&pod))
		}
	}, patience, tick)
}

func TestAResizeThatTurnsOutInfeasibleRecreatesOnePod(t *testing.T) {
	r := newRig(t)
	fewest := r.watchAvailability()
	r.edit(edit{cpu: "'1000'"})
	r.waitForEvents("ResizeInfeasible", 1)
	r.waitFor("PodUnavailable")
	assert.Equal(t, "ResizeInfeasible", r.set.Status.LastRecreation.Reason)
	assert.Equal(t, 1, r.deletes())
	r.edit(edit{cpu: "10m"})
	r.waitFor("Done")
	assert.Equal(t, replicas-1, fewest())
}

func TestAFailedPodIsReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pod := r.pods()[0]
	require.NoError(t, r.cluster.Client().Patch(r.ctx, &pod, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"activeDeadlineSeconds":1}}`))))
	r.waitForEvents("PodFailed", 1)
	r.waitForReplacement(&pod)
	assert.Equal(t, 1, r.deletes())
}

func TestALostReplyToADeleteOverspendsNothing(t *testing.T) {
	r := newRig(t)
	fewest := r.watchAvailability()
	r.cluster.Intercept(func(request fake.Request) error {
		if request.Verb == "delete" {
			return fake.ErrLostReply
		}
		return nil
	})
	r.edit(edit{"template/spec/hostname": "h"})
	r.waitFor("Done")
	for _, pod := range r.pods() {
		assert.Equal(t, "h", pod.Spec.Hostname)
	}
	assert.Equal(t, replicas-1, fewest())
}

func TestClaimsAreAddedExpandedAndKept(t *testing.T) {
	r := newRig(t)
	c := r.cluster.Client()
	require.NoError(t, c.Create(r.ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Provisioner: "example.test/disk", AllowVolumeExpansion: ptr.To(true),
	}))
	provision := func(size string) {
		var list corev1.PersistentVolumeClaimList
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.NoError(t, c.List(r.ctx, &list))
			assert.Len(t, list.Items, replicas)
			for _, claim := range list.Items {
				assert.Equal(t, size, claim.Spec.Resources.Requests.Storage().String())
			}
		}, patience, tick)
		for _, claim := range list.Items {
			claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
			require.NoError(t, c.Status().Update(r.ctx, &claim))
		}
		r.waitFor("Done")
	}
	r.edit(edit{"claimTemplates": claims, "maxUnavailable": "3"})
	provision("2Gi")
	assert.Equal(t, "VolumeMissing", r.set.Status.LastRecreation.Reason)
	assert.Equal(t, replicas, r.deletes())

	const size = "claimTemplates/0/spec/resources/requests/storage"
	allow := r.failPatches("persistentvolumeclaims", "3Gi")
	r.edit(edit{size: "3Gi"})
	assert.Contains(t, r.waitFor("Error").Message, "patching claim")
	// A new pod comes into service although its claim is in trouble.
	pod := r.pods()[0]
	require.NoError(t, c.Delete(r.ctx, &pod, client.Preconditions{UID: &pod.UID}))
	r.waitForReplacement(&pod)
	assert.Equal(t, 1, r.deletes())
	allow()
	provision("3Gi")
	// Claims that are larger than their template, as after an autoresizer's work, stop nothing.
	r.edit(edit{size: "1Gi", "claimTemplates/0/metadata/labels": "{backup: daily}"})
	r.waitFor("Done")
	var labelled corev1.PersistentVolumeClaimList
	require.NoError(t, c.List(r.ctx, &labelled, client.MatchingLabels{"backup": "daily"}))
	assert.Len(t, labelled.Items, replicas)
	r.edit(edit{"claimTemplates/0/spec/accessModes": "[ReadWriteMany]"})
	assert.Contains(t, r.waitFor("AccessModesChanged").Message, "Stalled")
	assert.Zero(t, r.deletes())

	r.edit(edit{"replicas": "0"})
	r.waitFor("Done")
	provision("3Gi")
}

func TestANewPodKeepsFieldsThatTheTypesLack(t *testing.T) {
	set := newRig(t).set
	set.Spec.Template.Raw = []byte(`{"spec":{"future":9007199254740993,"containers":[{"name":"a","image":"a","later":true}],"volumes":[{"name":"v","next":{}}]}}`)
	ro := &rollout{set: set}
	ro.revise(set)
	require.NoError(t, ro.invalid)
	pod, err := ro.newPod("web-0")
	require.NoError(t, err)
	data, err := pod.MarshalJSON()
	require.NoError(t, err)
	for _, field := range []string{`"future":9007199254740993`, `"later":true`, `"next":{}`, `"conditionType":"InPlaceUpdateReady"`} {
		assert.Contains(t, string(data), field)
	}
}

func TestNoClusterIsUsedUnlessNamed(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	assert.ErrorContains(t, run(nil), "--kubeconfig")
}
