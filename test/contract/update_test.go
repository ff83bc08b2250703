package contract

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const threeContainers = `{activeDeadlineSeconds: 600,
	tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5}],
	initContainers: [{name: init, image: "app:1"}, {name: side, image: "app:1", restartPolicy: Always}],
	containers: [{name: a, image: "app:1"}, {name: b, image: "app:1"}, {name: c, image: "app:1"}]}`

const gatedSpec = `{schedulingGates: [{name: one}, {name: two}], nodeSelector: {zone: a},
	affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}},
	containers: [{name: app, image: "app:1"}]}`

func TestOnlyAFewFieldsOfAPodCanChange(t *testing.T) {
	const (
		toleration = `{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: `
		terms      = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
		appArmor   = "container.apparmor.security.beta.kubernetes.io/a"
	)
	requiring := func(terms string) string {
		return `spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ` + terms + `}}}}`
	}
	tests := []struct {
		name, spec, patch string
		refusedAt         string // a field among the causes; empty if the patch is accepted
	}{
		{"image", threeContainers, `spec: {containers: [{name: b, image: "app:2"}]}`, ""},
		{"malformed image", threeContainers, `spec: {containers: [{name: b, image: "NOT AN:image"}]}`, ""},
		{"init and sidecar images", threeContainers, `spec: {initContainers: [{name: init, image: "app:2"}, {name: side, image: "app:2"}]}`, ""},
		{"empty image", threeContainers, `spec: {containers: [{name: b, image: ""}]}`, "spec.containers[1].image"},
		{"padded image", threeContainers, `spec: {containers: [{name: b, image: " app:2"}]}`, "spec.containers[1].image"},
		{"containers out of order", threeContainers, `spec: {containers: [{name: c, image: "app:2"}, {name: a, image: "app:2"}]}`, "spec"},
		{"container added", threeContainers, `spec: {containers: [{name: d, image: "app:2"}]}`, "spec.containers"},
		{"deadline set", plainSpec, `spec: {activeDeadlineSeconds: 5}`, ""},
		{"deadline lowered", threeContainers, `spec: {activeDeadlineSeconds: 5}`, ""},
		{"deadline raised", threeContainers, `spec: {activeDeadlineSeconds: 601}`, "spec.activeDeadlineSeconds"},
		{"deadline unset", threeContainers, `spec: {activeDeadlineSeconds: null}`, "spec.activeDeadlineSeconds"},
		{"deadline zero", threeContainers, `spec: {activeDeadlineSeconds: 0}`, "spec.activeDeadlineSeconds"},
		{"toleration added, seconds changed", threeContainers, `spec: {tolerations: [{key: b, operator: Exists}, ` + toleration + `9}]}`, ""},
		{"toleration repeated", threeContainers, `spec: {tolerations: [` + toleration + `5}, ` + toleration + `5}]}`, ""},
		{"toleration removed", threeContainers, `spec: {tolerations: [{key: b, operator: Exists}]}`, "spec.tolerations"},
		{"toleration with a bad operator", plainSpec, `spec: {tolerations: [{key: b, operator: Near}]}`, "spec.tolerations[0].operator"},
		{"toleration with a value to exist", plainSpec, `spec: {tolerations: [{key: b, operator: Exists, value: c}]}`, "spec.tolerations[0].operator"},
		{"toleration with no key", plainSpec, `spec: {tolerations: [{operator: Equal}]}`, "spec.tolerations[0].operator"},
		{"toleration seconds without NoExecute", plainSpec, `spec: {tolerations: [{key: b, tolerationSeconds: 1}]}`, "spec.tolerations[0].effect"},
		{"scheduling gate removed", gatedSpec, `spec: {schedulingGates: [{name: one, $patch: delete}]}`, ""},
		{"scheduling gate added", plainSpec, `spec: {schedulingGates: [{name: one}]}`, "spec.schedulingGates[0].name"},
		{"selector narrowed while gated", gatedSpec, `spec: {nodeSelector: {disk: b}}`, ""},
		{"selector changed while gated", gatedSpec, `spec: {nodeSelector: {zone: b}}`, "spec.nodeSelector"},
		{"selector narrowed with no gate", plainSpec, `spec: {nodeSelector: {disk: b}}`, "spec"},
		{"affinity narrowed", gatedSpec, requiring(`[{matchExpressions: [{key: a, operator: Exists}, {key: b, operator: Gt, values: ["1"]}],
			matchFields: [{key: metadata.name, operator: In, values: [node]}]}]`), ""},
		{"affinity changed", gatedSpec, requiring(`[{matchExpressions: [{key: b, operator: In, values: [c]}]}]`), terms + "[0]"},
		{"affinity widened", gatedSpec, requiring(`[{matchExpressions: [{key: a, operator: Exists}]}, {matchExpressions: [{key: b, operator: Exists}]}]`), terms},
		{"preference out of range", gatedSpec, `spec: {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 101, preference: {}}]}}}`,
			"spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight"},
		{"labels and annotations", plainSpec, `metadata: {labels: {a: b}, annotations: {c: d}}`, ""},
		{"bad label", plainSpec, `metadata: {labels: {a: "not valid"}}`, "metadata.labels"},
		{"AppArmor annotation", threeContainers, `metadata: {annotations: {` + appArmor + `: unconfined}}`, "metadata.annotations[" + appArmor + "]"},
		{"mirror annotation", plainSpec, `metadata: {annotations: {kubernetes.io/config.mirror: a}}`, "metadata.annotations[kubernetes.io/config.mirror]"},
		{"env", plainSpec, `spec: {containers: [{name: app, env: [{name: A, value: b}]}]}`, "spec"},
		{"readiness gate", plainSpec, `spec: {readinessGates: [{conditionType: a/b}]}`, "spec"},
		{"pull policy", plainSpec, `spec: {containers: [{name: app, imagePullPolicy: Always}]}`, "spec"},
		{"pull secret", plainSpec, `spec: {imagePullSecrets: [{name: a}]}`, "spec"},
		{"priority", plainSpec, `spec: {priority: 5}`, "spec"},
		{"a default left out", plainSpec, `spec: {dnsPolicy: null, priority: null, securityContext: null, tolerations: null}`, ""},
		{"a value of the wrong type", plainSpec, `spec: {activeDeadlineSeconds: soon}`, "patch"},
	}
	onEachServer(t, func(t *testing.T, s *server) {
		for _, test := range tests {
			t.Run(test.name, func(t *testing.T) {
				_, err := s.patch(t, s.create(t, test.spec), test.patch)
				if test.refusedAt == "" {
					assert.NoError(t, err)
					return
				}
				assert.Equal(t, metav1.StatusReasonInvalid, statusOf(err).Reason, err)
				assert.Contains(t, causes(err), test.refusedAt)
			})
		}
	})
}

func TestAnUpdateOfVolumesIsRefused(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		changed := pod.DeepCopy()
		changed.Spec.Volumes = append(changed.Spec.Volumes, corev1.Volume{Name: "cache"})

		err := s.client.Update(s.ctx, changed)

		assert.Equal(t, 422, code(err))
		assert.Equal(t, []string{"spec"}, causes(err))
		assert.ErrorContains(t, err, "pod updates may not change fields other than")
		assert.Equal(t, pod.Spec, s.get(t, pod).Spec)
	})
}

func TestGenerationMovesForSpecChangesOnly(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		got := []int64{
			pod.Generation,
			s.mustPatch(t, pod, `metadata: {labels: {a: b}, generation: 7}`).Generation,
			s.mustPatch(t, pod, `status: {message: a}`, "status").Generation,
			s.mustPatch(t, pod, `spec: {containers: [{name: app, image: "app:2"}]}`).Generation,
		}
		want := []int64{0, 0, 0, 0}
		if s.minor >= 33 {
			want = []int64{1, 1, 1, 2}
		}
		assert.Equal(t, want, got)
	})
}

func TestAWriteThatChangesNothingKeepsTheResourceVersion(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		updated, err := s.pods().Update(s.ctx, pod, metav1.UpdateOptions{})
		require.NoError(t, err)
		assert.Equal(t, pod.ResourceVersion, updated.ResourceVersion)
		assert.Equal(t, pod.ResourceVersion, s.mustPatch(t, pod, `status: {phase: Running}`).ResourceVersion)
		assert.Equal(t, pod.ResourceVersion, s.mustPatch(t, pod, `spec: {activeDeadlineSeconds: 1}`, "status").ResourceVersion)
	})
}

func TestADryRunValidatesAndStoresNothing(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		try := func(image string) (*corev1.Pod, error) {
			return s.pods().Patch(s.ctx, pod.Name, types.StrategicMergePatchType,
				toJSON(t, `spec: {containers: [{name: app, image: "`+image+`"}]}`), metav1.PatchOptions{DryRun: dryRun()})
		}
		shown, err := try("app:2")
		require.NoError(t, err)
		assert.Equal(t, "app:2", shown.Spec.Containers[0].Image)
		_, err = try("")
		assert.Equal(t, 422, code(err))
		require.NoError(t, s.pods().Delete(s.ctx, pod.Name, metav1.DeleteOptions{DryRun: dryRun()}))
		assert.Equal(t, pod, s.get(t, pod))
	})
}

func TestPreconditions(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		stale := pod.ResourceVersion
		s.mustPatch(t, pod, `metadata: {labels: {a: b}}`)
		const otherUID = "11111111-1111-4111-8111-111111111111"
		subresources := []string{"", "status"}
		if s.hasResizeEndpoint() {
			subresources = append(subresources, "resize")
		}
		tests := []struct {
			name          string
			meta          metav1.ObjectMeta
			patched, sent int
		}{
			{"another UID", metav1.ObjectMeta{UID: otherUID}, 422, 409},
			{"a stale version", metav1.ObjectMeta{ResourceVersion: stale}, 409, 409},
			{"both", metav1.ObjectMeta{UID: otherUID, ResourceVersion: stale}, 409, 409},
			{"its own UID", metav1.ObjectMeta{UID: pod.UID}, 200, 200},
		}
		for _, test := range tests {
			test.meta.Name = pod.Name
			for _, subresource := range subresources {
				path := strings.TrimSuffix(pod.Name+"/"+subresource, "/")
				send := func(verb, contentType string, object any) error {
					body, err := json.Marshal(object)
					require.NoError(t, err)
					return s.clientset.CoreV1().RESTClient().Verb(verb).Namespace(s.namespace).Resource("pods").Suffix(path).
						SetHeader("Content-Type", contentType).Param("fieldManager", "test").Body(body).Do(s.ctx).Error()
				}
				for _, kind := range []types.PatchType{types.StrategicMergePatchType, types.MergePatchType, types.ApplyPatchType} {
					err := send("PATCH", string(kind), metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: test.meta})
					assert.Equal(t, test.patched, code(err), "%s: %s to %s: %v", test.name, kind, path, err)
					if test.patched == 422 {
						assert.Contains(t, causes(err), "metadata.uid")
					}
				}
				err := send("PUT", "application/json", corev1.Pod{ObjectMeta: test.meta, Spec: pod.Spec, Status: pod.Status})
				assert.Equal(t, test.sent, code(err), "%s: PUT to %s: %v", test.name, path, err)
			}
		}
	})
}

func TestPatchesOfEachTypeAndTheirMistakes(t *testing.T) {
	tests := []struct {
		name string
		kind types.PatchType
		body string
		want int
	}{
		{"JSON patch", types.JSONPatchType, `[{"op":"replace","path":"/spec/containers/0/image","value":"app:2"}]`, 200},
		{"JSON patch whose test fails", types.JSONPatchType, `[{"op":"test","path":"/spec/containers/0/image","value":"app:2"}]`, 422},
		{"JSON patch that is no list", types.JSONPatchType, `{}`, 400},
		{"merge patch", types.MergePatchType, `{"metadata":{"labels":{"a":"b"}}}`, 200},
		{"merge patch that replaces the containers", types.MergePatchType, `{"spec":{"containers":[{"name":"app","image":"app:2"}]}}`, 422},
		{"merge patch that is cut short", types.MergePatchType, `{"metadata":`, 400},
		{"strategic patch that is cut short", types.StrategicMergePatchType, `{"metadata":`, 400},
		{"strategic patch with no merge key", types.StrategicMergePatchType, `{"spec":{"containers":[{"image":"app:2"}]}}`, 500},
		{"strategic patch that renames the pod", types.StrategicMergePatchType, `{"metadata":{"name":"other"}}`, 400},
		{"strategic patch that moves the pod", types.StrategicMergePatchType, `{"metadata":{"namespace":"other"}}`, 400},
		{"strategic patch with a spec that is a number", types.StrategicMergePatchType, `{"spec":1}`, 422},
		{"apply with no manager", types.ApplyPatchType, `{"apiVersion":"v1","kind":"Pod"}`, 422},
		{"unknown type", "text/plain", `{}`, 415},
	}
	onEachServer(t, func(t *testing.T, s *server) {
		for _, test := range tests {
			_, err := s.pods().Patch(s.ctx, s.create(t, plainSpec).Name, test.kind, []byte(test.body), metav1.PatchOptions{})
			assert.Equal(t, test.want, code(err), "%s: %v", test.name, err)
		}
	})
}
