package contract

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/test/internal/edits"
)

func TestCreationAddsDefaults(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, `{hostNetwork: true, volumes: [{name: data}], containers: [{name: app, image: app,
			ports: [{containerPort: 80}], resources: {limits: {cpu: 4000m, memory: 1024Mi}}}]}`)
		c := pod.Spec.Containers[0]
		assert.Equal(t, corev1.PullAlways, c.ImagePullPolicy)
		assert.Equal(t, []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80, Protocol: "TCP"}}, c.Ports)
		assert.Equal(t, "cpu: \"4\"\nmemory: 1Gi\n", toYAML(t, c.Resources.Requests))
		assert.Equal(t, s.gate && s.minor <= 32, len(c.ResizePolicy) == 2)
		assert.NotNil(t, pod.Spec.Volumes[0].EmptyDir)
		assert.Equal(t, pod.Spec.Volumes[1].Name, c.VolumeMounts[0].Name, "the service account's token")
		assert.Len(t, pod.Spec.Tolerations, 2)
		assert.Equal(t, corev1.PodStatus{Phase: corev1.PodPending, QOSClass: corev1.PodQOSGuaranteed}, pod.Status)
		assert.Regexp(t, `^pod-[a-z0-9]{5}$`, pod.Name)
	})
}

func TestTheFakeCreatesTheSamePodsAsARealServer(t *testing.T) {
	genuine := realServer(t)
	double := fakeServer(t, genuine.release)
	templates, err := edits.Templates()
	require.NoError(t, err)
	tokenVolume := regexp.MustCompile(`kube-api-access-\w+|lastTransitionTime: .*`)
	for _, template := range templates {
		stored := func(s *server) string {
			pod := s.getRaw(t, s.createPod(t, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}))
			delete(pod.Object, "metadata")
			return tokenVolume.ReplaceAllString(toYAML(t, pod.Object), "varies")
		}
		assert.Equal(t, stored(genuine), stored(double), template.Name)
	}
}

func TestCreationRefusesBrokenPods(t *testing.T) {
	tests := []struct{ spec, field string }{
		{`{containers: []}`, "spec.containers"},
		{`{containers: [{name: app}]}`, "spec.containers[0].image"},
		{`{containers: [{image: app}]}`, "spec.containers[0].name"},
		{`{containers: [{name: app, image: a}, {name: app, image: a}]}`, "spec.containers[1].name"},
		{app(`volumeMounts: [{name: missing, mountPath: /a}]`), "spec.containers[0].volumeMounts[0].name"},
		{app(`resources: {requests: {widgets: 1}}`), "spec.containers[0].resources.requests[widgets]"},
		{app(`resources: {requests: {example.test/widget: 1}}`), "spec.containers[0].resources.limits"},
		{app(`resources: {requests: {example.test/widget: 1}, limits: {example.test/widget: 2}}`), "spec.containers[0].resources.requests"},
		{`{restartPolicy: Sometimes, containers: [{name: app, image: a}]}`, "spec.restartPolicy"},
	}
	onEachServer(t, func(t *testing.T, s *server) {
		for _, test := range tests {
			_, err := s.pods().Create(s.ctx, parsePod(t, test.spec), metav1.CreateOptions{})
			assert.Equal(t, []string{test.field}, causes(err), test.spec)
		}
		again := parsePod(t, plainSpec)
		again.Name = s.create(t, plainSpec).Name
		_, err := s.pods().Create(s.ctx, again, metav1.CreateOptions{})
		assert.Equal(t, metav1.StatusReasonAlreadyExists, statusOf(err).Reason)
	})
}

func (s *server) bind(pod *corev1.Pod, node string) error {
	return s.pods().Bind(s.ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: node}}, metav1.CreateOptions{})
}

func TestAPodIsBoundOnceAndNotWhileGated(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		require.NoError(t, s.bind(pod, "elsewhere"))
		bound := s.get(t, pod)
		assert.Equal(t, "elsewhere", bound.Spec.NodeName)
		assert.Equal(t, pod.Generation, bound.Generation)
		assert.Equal(t, map[string]string{"PodScheduled": "True"}, conditions(bound))
		assert.Equal(t, 409, code(s.bind(pod, "other")))
		assert.Equal(t, 409, code(s.bind(s.create(t, gatedSpec), "elsewhere")))
	})
}

func TestDeletionWaitsForTheNodeAndForFinalizers(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		exists := func(pod *corev1.Pod) bool {
			_, err := s.pods().Get(s.ctx, pod.Name, metav1.GetOptions{})
			require.NoError(t, client.IgnoreNotFound(err))
			return err == nil
		}
		unbound := s.create(t, plainSpec)
		assert.Equal(t, 409, code(s.pods().Delete(s.ctx, unbound.Name, *metav1.NewPreconditionDeleteOptions("another"))))
		assert.Equal(t, 409, code(s.pods().Delete(s.ctx, unbound.Name, *metav1.NewRVDeletionPrecondition("1"))))
		require.NoError(t, s.client.Delete(s.ctx, unbound))
		assert.False(t, exists(unbound))
		assert.Equal(t, 404, code(s.client.Delete(s.ctx, unbound)))

		pod := s.create(t, `{nodeName: elsewhere, containers: [{name: app, image: "app:1"}]}`)
		s.mustPatch(t, pod, `metadata: {finalizers: [example.test/hold]}`)
		for _, step := range []struct {
			asked *int64
			want  int64
		}{{nil, 30}, {ptr.To[int64](60), 30}, {ptr.To[int64](10), 10}, {ptr.To[int64](0), 0}} {
			require.NoError(t, s.pods().Delete(s.ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: step.asked}))
			assert.Equal(t, step.want, *s.get(t, pod).DeletionGracePeriodSeconds)
		}
		assert.Equal(t, 2*pod.Generation, s.get(t, pod).Generation)
		_, err := s.patch(t, pod, `metadata: {finalizers: [example.test/another]}`)
		assert.Equal(t, []string{"metadata.finalizers"}, causes(err))
		s.mustPatch(t, pod, `metadata: {finalizers: null}`)
		assert.False(t, exists(pod))
	})
}

func TestListsAndCollectionDeletesFollowSelectors(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		for _, name := range []string{"b", "a", "c"} {
			pod := parsePod(t, plainSpec)
			pod.Name, pod.Labels = name, map[string]string{"name": name}
			s.createPod(t, pod)
		}
		names := func(opts metav1.ListOptions) string {
			list, err := s.pods().List(s.ctx, opts)
			if err != nil {
				return fmt.Sprint(code(err))
			}
			found := ""
			for _, pod := range list.Items {
				found += pod.Name
			}
			return found
		}
		before, err := s.pods().List(s.ctx, metav1.ListOptions{})
		require.NoError(t, err)
		assert.Equal(t, "ac", names(metav1.ListOptions{LabelSelector: "name!=b"}))
		assert.Equal(t, "b", names(metav1.ListOptions{FieldSelector: "metadata.name=b,status.phase=Pending,spec.nodeName="}))
		assert.Equal(t, "400", names(metav1.ListOptions{FieldSelector: "spec.priority=0"}))
		assert.Equal(t, "400", names(metav1.ListOptions{LabelSelector: "a b"}))
		assert.Equal(t, "400", names(metav1.ListOptions{Continue: "nonsense"}))

		require.NoError(t, s.pods().DeleteCollection(s.ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "name in (a,b)"}))
		assert.Equal(t, "c", names(metav1.ListOptions{}))
		assert.Equal(t, "abc", names(metav1.ListOptions{ResourceVersion: before.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}))

		partial := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
		require.NoError(t, s.client.List(s.ctx, partial, client.InNamespace(s.namespace)))
		require.Len(t, partial.Items, 1)
		assert.Equal(t, "c", partial.Items[0].Labels["name"])
	})
}

func TestAWatchReplaysFromAVersionAndFollowsItsSelector(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		for _, labels := range []string{`{watched: "yes"}`, `{other: a}`, `{watched: "no"}`, `{other: b}`, `{watched: "yes"}`} {
			s.mustPatch(t, pod, `metadata: {labels: `+labels+`}`)
		}
		next := func(w watch.Interface, n int) (kinds []watch.EventType) {
			for range n {
				kinds = append(kinds, (<-w.ResultChan()).Type)
			}
			return kinds
		}
		replay, err := s.pods().Watch(s.ctx, metav1.ListOptions{LabelSelector: "watched=yes", ResourceVersion: pod.ResourceVersion})
		require.NoError(t, err)
		defer replay.Stop()
		assert.Equal(t, []watch.EventType{watch.Added, watch.Modified, watch.Deleted, watch.Added}, next(replay, 4))

		fresh, err := s.pods().Watch(s.ctx, metav1.ListOptions{})
		require.NoError(t, err)
		defer fresh.Stop()
		assert.Equal(t, []watch.EventType{watch.Added}, next(fresh, 1))
		s.mustPatch(t, pod, `metadata: {labels: {other: c}}`)
		assert.Equal(t, []watch.EventType{watch.Modified}, next(fresh, 1))
	})
}

func TestOnlyABoundClaimOfAnExpandableClassCanGrow(t *testing.T) {
	size := func(quantity string) string { return `{resources: {requests: {storage: ` + quantity + `}}}` }
	tests := []struct {
		name, class, phase string
		patches            []string
		want, want132      int
	}{
		{"grow", "expandable", "Bound", []string{size("3Gi")}, 200, 200},
		{"grow while pending", "expandable", "Pending", []string{size("3Gi")}, 422, 422},
		{"grow in a fixed class", "fixed", "Bound", []string{size("3Gi")}, 403, 403},
		{"grow in a missing class", "missing", "Bound", []string{size("3Gi")}, 403, 403},
		{"shrink", "expandable", "Bound", []string{size("1Gi")}, 422, 422},
		{"lower a pending expansion", "expandable", "Bound", []string{size("4Gi"), size("3Gi")}, 422, 200},
		{"change access modes", "expandable", "Bound", []string{`{accessModes: [ReadWriteMany]}`}, 422, 422},
	}
	onEachServer(t, func(t *testing.T, s *server) {
		create := func(text string) *unstructured.Unstructured {
			o := &unstructured.Unstructured{}
			require.NoError(t, o.UnmarshalJSON(toJSON(t, text)))
			require.NoError(t, s.client.Create(s.ctx, o))
			t.Cleanup(func() { assert.NoError(t, s.client.Delete(s.ctx, o)) })
			return o
		}
		patch := func(text string) client.Patch {
			return client.RawPatch("application/merge-patch+json", toJSON(t, text))
		}
		for class, expands := range map[string]bool{"expandable": true, "fixed": false} {
			create(fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s-%s},
				provisioner: example.test/none, allowVolumeExpansion: %t}`, s.namespace, class, expands))
		}
		for _, test := range tests {
			claim := create(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {generateName: claim-, namespace: %[1]s},
				spec: {storageClassName: %[1]s-%s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}`, s.namespace, test.class))
			var err error
			for _, spec := range test.patches {
				require.NoError(t, err)
				require.NoError(t, s.client.Status().Patch(s.ctx, claim, patch(`status: {phase: `+test.phase+`, capacity: {storage: 2Gi}}`)))
				err = s.client.Patch(s.ctx, claim, patch(`spec: `+spec))
			}
			want := test.want
			if s.minor >= 32 {
				want = test.want132
			}
			assert.Equal(t, want, code(err), "%s: %v", test.name, err)
		}
	})
}

func TestCreationDerivesFieldsFromLabelsAndAnnotations(t *testing.T) {
	const appArmor = "container.apparmor.security.beta.kubernetes.io/"
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.createRaw(t, `{metadata: {name: derived, labels: {a: b}, annotations: {`+appArmor+`annotated: localhost/strict}}, spec: {
			schedulerName: none,
			affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
				{weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {}, matchLabelKeys: [a, absent]}}]}},
			topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}, matchLabelKeys: [a]}],
			containers: [{name: annotated, image: a}, {name: field, image: a, securityContext: {appArmorProfile: {type: Unconfined}}}]}}`)
		merged := func(selector *metav1.LabelSelector) bool { return metav1.FormatLabelSelector(selector) == "a in (b)" }
		assert.Equal(t, s.minor >= 31, merged(pod.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm.LabelSelector))
		assert.Equal(t, s.minor >= 34, merged(pod.Spec.TopologySpreadConstraints[0].LabelSelector))
		assert.Equal(t, s.minor >= 30 && s.minor <= 33, pod.Annotations[appArmor+"field"] == "unconfined")
		assert.Equal(t, s.minor >= 30, strings.Contains(toYAML(t, s.getRaw(t, pod).Object["spec"]), "localhostProfile: strict"))
	})
}
