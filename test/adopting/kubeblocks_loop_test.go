package adopting_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/testing/stepped"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/instance"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/instanceset"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/instanceset2"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/intctrlutil"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/kubebuilderx"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/workloads"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A databaseSite is a fake or a real cluster.
type databaseSite struct {
	ctx          context.Context
	client       client.Client
	namespace    string
	capabilities inplace.Cluster
	until        func(what string, done func() bool)
	// content is the tag of what a container truly runs.
	content func(pod *corev1.Pod, container string) string
	// deny has admission refuse every pod whose first container has the image.
	deny func(image string)
}

const unsignedDatabase = "the image is not signed"

// fakeDatabaseSite sets the glue's clock and version, so its test cannot be parallel.
func fakeDatabaseSite(t *testing.T) databaseSite {
	c := stepped.New(t, fake.Options{Kubelet: fake.KubeletOptions{Images: map[string]fake.Image{cluster.PullImage("missing"): {Unpullable: true}}}})
	kubebuilderx.PodUpdater.Clock, intctrlutil.KubeVersion = c.Clock, c.Capabilities().Version.String()
	t.Cleanup(func() { kubebuilderx.PodUpdater.Clock = nil })
	return databaseSite{
		ctx: c.Ctx, client: c.Client(), namespace: "default", capabilities: c.Capabilities(),
		until: func(what string, done func() bool) {
			for passes := 0; !done(); passes++ {
				require.Less(t, passes, 100, "waiting for %s", what)
				c.Pass(time.Second)
			}
		},
		content: func(pod *corev1.Pod, container string) string {
			image := c.Truth(client.ObjectKeyFromObject(pod), container).Image
			return image[len(image)-len("v1"):]
		},
		deny: func(image string) {
			c.Admit(func(admission fake.Admission) error {
				if admission.Pod.Spec.Containers[0].Image == image {
					return apierrors.NewBadRequest(unsignedDatabase)
				}
				return nil
			})
		},
	}
}

func realDatabaseSite(t *testing.T) databaseSite {
	r := rig.New(t)
	create := func(kind, spec string) {
		object := &unstructured.Unstructured{}
		text := fmt.Sprintf("{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s}, spec: %s}", kind, r.Namespace, spec)
		require.NoError(t, yaml.Unmarshal([]byte(text), object))
		require.NoError(t, r.Client.Create(r.Ctx, object))
		t.Cleanup(func() { require.NoError(t, r.Client.Delete(context.Background(), object)) })
	}
	deny := func(image string) {
		if r.Capabilities.Version.Minor() < 30 {
			t.Skip("the server has no admission policies")
		}
		create("ValidatingAdmissionPolicy", fmt.Sprintf(`{
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]},
			validations: [{expression: "object.spec.containers[0].image != '%s'", message: %s, reason: Forbidden}]}`, image, unsignedDatabase))
		create("ValidatingAdmissionPolicyBinding", fmt.Sprintf(`{policyName: %s, validationActions: [Deny],
			matchResources: {namespaceSelector: {matchLabels: {%s: %[1]s}}}}`, r.Namespace, corev1.LabelMetadataName))
		r.Eventually("the policy to be in force", func() bool {
			probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "probe"}}
			probe.Spec.Containers = []corev1.Container{{Name: "db", Image: image}}
			return apierrors.IsForbidden(r.Client.Create(r.Ctx, probe, client.DryRunAll))
		})
	}
	return databaseSite{ctx: r.Ctx, client: r.Client, namespace: r.Namespace, capabilities: r.Capabilities, until: r.Eventually, content: r.Content, deny: deny}
}

// A databaseSet is an InstanceSet whose pods another controller made, with no stamp and no gate.
type databaseSet struct {
	*testing.T
	databaseSite
	its *workloads.InstanceSet
	// instances is empty unless they update the pods.
	instances []*workloads.Instance
	made      []*corev1.Pod
	// db and agent point into the set's template.
	db, agent *corev1.Container
	// These are counted by pod.
	switchovers, reloads map[string]int
}

func startDatabases(t *testing.T, site databaseSite, replicas int, withInstances bool) *databaseSet {
	s := &databaseSet{T: t, databaseSite: site, its: &workloads.InstanceSet{}, switchovers: map[string]int{}, reloads: map[string]int{}}
	object := func(kind, name string) metav1.PartialObjectMetadata {
		return metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "workloads.test/v1", Kind: kind},
			ObjectMeta: metav1.ObjectMeta{Namespace: site.namespace, Name: name, UID: types.UID(t.Name() + name)},
		}
	}
	s.its.PartialObjectMetadata, s.its.Spec.Replicas = object("InstanceSet", "db"), ptr.To(int32(replicas))
	s.its.Spec.Template = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: site.namespace, Annotations: map[string]string{"config": "1"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "db", Image: cluster.Image("v1"), Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("10m")}}},
			{Name: "kbagent", Image: cluster.Image("v1")},
		}},
	}
	s.db, s.agent = &s.its.Spec.Template.Spec.Containers[0], &s.its.Spec.Template.Spec.Containers[1]
	for i := range replicas {
		s.made = append(s.made, s.its.Spec.Pod(fmt.Sprint("db-", i), ""))
		require.NoError(t, site.client.Create(site.ctx, s.made[i]))
		if withInstances {
			s.instances = append(s.instances, &workloads.Instance{PartialObjectMetadata: object("Instance", s.made[i].Name), Spec: s.its.Spec})
			s.instances[i].Spec.Template = *s.its.Spec.Template.DeepCopy()
		}
	}
	s.rollsOut()
	return s
}

func (s *databaseSet) read() (pods []*corev1.Pod) {
	for _, made := range s.made {
		pod := &corev1.Pod{}
		require.NoError(s, s.client.Get(s.ctx, client.ObjectKeyFromObject(made), pod))
		require.True(s, pod.UID == made.UID && pod.DeletionTimestamp == nil, "%s was deleted", pod.Name)
		pods = append(pods, pod)
	}
	return pods
}

// reconcile runs one controller once, and returns the Instances that it has updated.
func (s *databaseSet) reconcile(pods []*corev1.Pod, controller func(*kubebuilderx.ObjectTree) (kubebuilderx.Result, error)) []*workloads.Instance {
	tree := &kubebuilderx.ObjectTree{
		Context: s.ctx, Pods: pods,
		Reconfigure: func(pod *corev1.Pod) error { s.reloads[pod.Name]++; return nil },
		Switchover: func(pod *corev1.Pod) error {
			// Like a real one, it gives the pod a new version between the plan and the write.
			s.switchovers[pod.Name]++
			role := fmt.Appendf(nil, `{"metadata":{"labels":{"role":"replica-%d"}}}`, s.switchovers[pod.Name])
			return s.client.Patch(s.ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, role))
		},
	}
	_, err := kubebuilderx.Run(s.client, tree, controller)
	require.NoError(s, err)
	return tree.Instances
}

func (s *databaseSet) pass() {
	pods := s.read()
	require.LessOrEqual(s, len(slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return !inplace.Unavailable(pod) || pod.Annotations["podupdate.io/progress"] == ""
	})), 1, "two pods are down")
	if len(s.instances) == 0 {
		s.reconcile(pods, func(tree *kubebuilderx.ObjectTree) (kubebuilderx.Result, error) {
			return instanceset.Reconcile(tree, s.its)
		})
		return
	}
	for i, inst := range s.instances {
		s.reconcile(pods[i:i+1], func(tree *kubebuilderx.ObjectTree) (kubebuilderx.Result, error) {
			return instance.Reconcile(tree, inst)
		})
	}
	for _, updated := range s.reconcile(nil, func(tree *kubebuilderx.ObjectTree) (kubebuilderx.Result, error) {
		return instanceset2.Reconcile(tree, s.its, s.instances)
	}) {
		s.instances[slices.IndexFunc(s.instances, func(inst *workloads.Instance) bool { return inst.Name == updated.Name })] = updated
	}
}

// rollsOut runs passes, for a new generation of the spec, until the set's status says that all is done.
func (s *databaseSet) rollsOut() {
	s.its.Generation++
	s.until("the rollout", func() bool { s.pass(); return s.its.Status.UpToDate && s.its.Status.Ready })
	require.Empty(s, s.its.Status.Conditions)
}

// halts runs passes, for a new generation of the spec, until the set has a condition. It returns the
// condition's message, which a warning on the set must have too.
func (s *databaseSet) halts(reason string) string {
	s.its.Generation++
	s.until(reason, func() bool { s.pass(); return len(s.its.Status.Conditions) > 0 })
	message := s.its.Status.Conditions[0].Message
	for range 3 {
		s.pass()
	}
	require.False(s, s.its.Status.UpToDate)
	require.Len(s, s.its.Status.Conditions, 1)

	var events corev1.EventList
	require.NoError(s, s.client.List(s.ctx, &events, client.InNamespace(s.namespace)))
	var warnings []string
	for _, event := range events.Items {
		if event.InvolvedObject.UID == s.its.UID {
			warnings = append(warnings, event.Type+" "+event.Reason+" "+event.Message)
		}
	}
	require.Equal(s, []string{"Warning " + reason + " " + message}, warnings)
	return message
}
