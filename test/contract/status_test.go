package contract

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

func conditions(pod *corev1.Pod) map[string]string {
	found := map[string]string{}
	for _, c := range pod.Status.Conditions {
		found[string(c.Type)] = string(c.Status) + c.Reason
	}
	return found
}

func (s *server) apply(t *testing.T, name, manager string, force bool, fields string, subresource ...string) (*corev1.Pod, error) {
	t.Helper()
	body := toJSON(t, `{apiVersion: v1, kind: Pod, metadata: {name: `+name+`}, `+fields+`}`)
	return s.pods().Patch(s.ctx, name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: manager, Force: &force}, subresource...)
}

func (s *server) applyConditions(t *testing.T, pod *corev1.Pod, manager, list string) map[string]string {
	t.Helper()
	applied, err := s.apply(t, pod.Name, manager, true, `status: {conditions: `+list+`}`, "status")
	require.NoError(t, err)
	return conditions(applied)
}

func TestAWholeStatusUpdateErasesAFieldThatTheClientLacks(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		s.mustPatch(t, pod, `status: {containerStatuses: [{name: app, volumeMounts: [{name: data, mountPath: /data}]}]}`, "status")
		statuses := func() []any {
			list, _, err := unstructured.NestedSlice(s.getRaw(t, pod).Object, "status", "containerStatuses")
			require.NoError(t, err)
			return list
		}
		if s.minor < 30 {
			assert.NotContains(t, statuses()[0], "volumeMounts", "this server lacks the field too")
			return
		}

		s.mustPatch(t, pod, `status: {conditions: [{type: example.test/a, status: "True"}]}`, "status")
		assert.Contains(t, statuses()[0], "volumeMounts", "a patch keeps the field")

		// This is what a client built before the field existed sends, whatever this test is built with.
		old := s.getRaw(t, pod)
		known := statuses()
		delete(known[0].(map[string]any), "volumeMounts")
		require.NoError(t, unstructured.SetNestedSlice(old.Object, known, "status", "containerStatuses"))
		require.NoError(t, s.client.Status().Update(s.ctx, old))
		assert.NotContains(t, statuses()[0], "volumeMounts")
	})
}

func TestObservedGenerationIsKeptFrom134(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		s.mustPatch(t, pod, `status: {observedGeneration: 1}`, "status")
		assert.Equal(t, s.minor >= 34, s.getRaw(t, pod).Object["status"].(map[string]any)["observedGeneration"] != nil)
	})
}

func TestStrategicPatchesOfConditions(t *testing.T) {
	tests := []struct {
		name, list string
		want       map[string]string
	}{
		{"a new one joins", `[{type: c, status: Maybe}]`, map[string]string{"a": "TrueWhy", "b": "False", "c": "Maybe"}},
		{"an omitted reason stays", `[{type: a, status: "False"}]`, map[string]string{"a": "FalseWhy", "b": "False"}},
		{"an empty reason clears", `[{type: a, reason: ""}]`, map[string]string{"a": "True", "b": "False"}},
		{"delete removes one", `[{type: a, $patch: delete}]`, map[string]string{"b": "False"}},
		{"replace wipes them all", `[{type: a, $patch: replace}]`, map[string]string{}},
		{"null wipes them all", `null`, map[string]string{}},
	}
	onEachServer(t, func(t *testing.T, s *server) {
		for _, test := range tests {
			pod := s.create(t, plainSpec)
			s.mustPatch(t, pod, `status: {conditions: [{type: a, status: "True", reason: Why}, {type: b, status: "False"}]}`, "status")
			assert.Equal(t, test.want, conditions(s.mustPatch(t, pod, `status: {conditions: `+test.list+`}`, "status")), test.name)
		}
	})
}

func TestAStatusPatchCarriesMetadataButNoSpec(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.mustPatch(t, s.create(t, plainSpec), `{metadata: {labels: {a: b}, annotations: {c: d}},
			spec: {containers: [{name: app, image: "app:2"}]}, status: {message: e}}`, "status")
		assert.Equal(t, []string{"b", "d", "app:1", "e"}, []string{pod.Labels["a"], pod.Annotations["c"], pod.Spec.Containers[0].Image, pod.Status.Message})
	})
}

func TestStatusValidation(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		_, err := s.patch(t, pod, `status: {conditions: [{type: "not valid", status: "True"}]}`, "status")
		assert.Equal(t, 422, code(err))
		assert.Equal(t, s.minor >= 32, s.mustPatch(t, pod, `status: {qosClass: null}`, "status").Status.QOSClass != "")
		_, err = s.patch(t, pod, `status: {qosClass: Guaranteed}`, "status")
		assert.Equal(t, s.minor >= 32, err != nil, err)
	})
}

func TestOneApplyManagerErasesItsOwnEarlierCondition(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		s.applyConditions(t, pod, "one", `[{type: a, status: "True"}]`)
		assert.Equal(t, map[string]string{"b": "True"}, s.applyConditions(t, pod, "one", `[{type: b, status: "True"}]`))
		assert.Equal(t, map[string]string{"a": "True", "b": "True"}, s.applyConditions(t, pod, "two", `[{type: a, status: "True"}]`))
	})
}

func TestApplyRespectsWhatPatchesOwn(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		for _, kind := range []string{"before", "after"} { // the pod's first apply
			_, err := s.pods().Patch(s.ctx, pod.Name, types.StrategicMergePatchType,
				toJSON(t, `status: {conditions: [{type: `+kind+`, status: "True"}]}`), metav1.PatchOptions{FieldManager: "patcher-" + kind}, "status")
			require.NoError(t, err)

			_, err = s.apply(t, pod.Name, "applier", false, `status: {conditions: [{type: `+kind+`, status: "False"}]}`, "status")
			assert.Equal(t, 409, code(err))
			assert.ErrorContains(t, err, `conflict with "patcher-`+kind+`"`)

			assert.Equal(t, "False", s.applyConditions(t, pod, "applier", `[{type: `+kind+`, status: "False"}]`)[kind])
			assert.Contains(t, s.applyConditions(t, pod, "applier", `[]`), kind, "apply cannot remove what a patch created")
		}
	})
}

func TestApplyCreatesAPodButNotItsStatus(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		_, err := s.apply(t, "new", "one", false, `status: {}`, "status")
		assert.Equal(t, 404, code(err))

		spec := func(fields string) string {
			return `spec: {schedulerName: none, containers: [{name: app, ` + fields + `}]}`
		}
		_, err = s.apply(t, "new", "one", false, spec(`image: "app:1"`))
		require.NoError(t, err)
		pod, err := s.apply(t, "new", "one", false, spec(`image: "app:2"`))
		require.NoError(t, err)
		assert.Equal(t, "app:2", pod.Spec.Containers[0].Image)
		_, err = s.apply(t, "new", "one", false, spec(`image: "app:2", args: [a]`))
		assert.Equal(t, []string{"spec"}, causes(err))
	})
}

func TestApplyWorksOnAPodThatRepeatsAnEnvName(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, `{imagePullSecrets: [{name: a}], containers: [{name: app, image: "app:1", env: [{name: A}, {name: A}]}]}`)
		assert.Equal(t, map[string]string{"a": "True"}, s.applyConditions(t, pod, "one", `[{type: a, status: "True"}]`))
	})
}

func TestApplyWorksOnAPodWithANamelessPullSecretFrom130(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, `{imagePullSecrets: [{}], containers: [{name: app, image: "app:1"}]}`)
		_, err := s.apply(t, pod.Name, "one", true, `status: {conditions: [{type: a, status: "True"}]}`, "status")
		assert.Equal(t, s.minor >= 30, err == nil, err)
	})
}

func TestApplyRefusesAFieldThatTheServerLacks(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		_, err := s.apply(t, s.create(t, plainSpec).Name, "one", true, `status: {conditions: [{type: a, status: "True", observedGeneration: 1}]}`, "status")
		want := 200
		if s.minor <= 32 {
			want = 500
		}
		assert.Equal(t, want, code(err), err)
	})
}
