//go:build linux

package workload

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/operator"
)

// This file has what the stories do to a cluster.

func (s *side) named(pod string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: pod}}
}

// add creates an object that no namespace takes with it.
func (s *side) add(object client.Object) {
	require.NoError(s.t, s.Client.Create(s.ctx, object))
	s.t.Cleanup(func() { assert.NoError(s.t, s.Client.Delete(context.Background(), object)) })
}

// keep gives an object a finalizer until the test ends.
func (s *side) keep(object client.Object) {
	s.patchObject(object, `metadata: {finalizers: [example.test/keep]}`)
	s.t.Cleanup(func() { s.patchObject(object, `metadata: {finalizers: null}`) })
}

// orphan is kubectl delete --cascade=orphan.
func (s *side) orphan() {
	require.NoError(s.t, s.Client.Delete(s.ctx, s.object, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	s.eventually("the set to go", func() bool {
		return apierrors.IsNotFound(s.Client.Get(s.ctx, client.ObjectKeyFromObject(s.object), s.object.DeepCopy()))
	})
}

// remake makes the set anew over its pods.
func (s *side) remake(patch string) {
	s.orphan()
	s.object = s.copyOfSet(patch)
}

func (s *side) copyOfSet(patch string) *unstructured.Unstructured {
	bare := &unstructured.Unstructured{Object: map[string]any{"spec": s.object.Object["spec"]}}
	bare.SetGroupVersionKind(s.object.GroupVersionKind())
	bare.SetName(s.object.GetName())
	bare.SetAnnotations(s.object.GetAnnotations())
	text, err := bare.MarshalJSON()
	require.NoError(s.t, err)
	return s.create(string(text), patch)
}

// claimTemplate returns the patch that adds one, for whose claims it makes volumes.
func (s *side) claimTemplate() string {
	for i := range s.replicas {
		s.add(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(s.namespace, "-", i)}, Spec: corev1.PersistentVolumeSpec{
			StorageClassName: s.namespace, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: s.journal}},
		}})
	}
	return `spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: ` + s.namespace +
		`, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]}`
}

// guard makes a PodDisruptionBudget over the Service's pods, and waits for its status.
func (s *side) guard(spec string) {
	made := s.create(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {` + spec + `, selector: {matchLabels: {app: web}}}}`)
	s.eventually("the budget's status", func() bool {
		var budget policyv1.PodDisruptionBudget
		require.NoError(s.t, s.Client.Get(s.ctx, client.ObjectKeyFromObject(made), &budget))
		return len(budget.Status.Conditions) > 0
	})
}

func (s *side) evict(pod string, dryRun ...string) error {
	return s.Clientset.CoreV1().Pods(s.namespace).EvictV1(s.ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Name: pod}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun},
	})
}

// tokenWithout returns the token of an account that has the example's role, less one resource.
func (s *side) tokenWithout(resource, whole string) string {
	if resource == "" {
		return whole
	}
	var role rbacv1.ClusterRole
	require.NoError(s.t, s.Client.Get(s.ctx, client.ObjectKey{Name: "podupdate-workload"}, &role))
	named := metav1.ObjectMeta{Name: s.namespace}
	s.add(&rbacv1.ClusterRole{ObjectMeta: named, Rules: slices.DeleteFunc(role.Rules, func(r rbacv1.PolicyRule) bool { return slices.Contains(r.Resources, resource) })})
	s.add(&rbacv1.ClusterRoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: s.namespace},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: "default"}},
	})
	return operator.Token(s.t, s.Cluster, s.namespace, "default")
}

// admit has a webhook of the test's see the namespace's requests for a resource. The hook returns a JSON
// patch, or the code to refuse with. For an eviction, its pod has only a name.
func (s *side) admit(operations, resource string, hook func(*corev1.Pod) (patch string, code int)) {
	var reached atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var pod corev1.Pod
		if !assert.NoError(s.t, json.NewDecoder(r.Body).Decode(&review)) {
			return
		}
		answer := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if review.Request.Kind.Kind == "ConfigMap" {
			reached.Store(true)
		} else if assert.NoError(s.t, json.Unmarshal(review.Request.Object.Raw, &pod)) {
			if patch, code := hook(&pod); code != 0 {
				answer.Allowed, answer.Result = false, &metav1.Status{Code: int32(code), Message: "not now"}
			} else if patch != "" {
				answer.Patch, answer.PatchType = []byte(patch), ptr.To(admissionv1.PatchTypeJSONPatch)
			}
		}
		review.Request, review.Response = nil, answer
		assert.NoError(s.t, json.NewEncoder(w).Encode(review))
	}))
	s.t.Cleanup(server.Close)
	rule := func(operations, resource string) (rule registrationv1.RuleWithOperations) {
		rule.Rule = registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}}
		for _, operation := range strings.Fields(operations) {
			rule.Operations = append(rule.Operations, registrationv1.OperationType(operation))
		}
		return rule
	}
	s.add(&registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Webhooks: []registrationv1.MutatingWebhook{{
		Name: "story.example.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: ptr.To(registrationv1.SideEffectClassNone),
		ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}},
		Rules:             []registrationv1.RuleWithOperations{rule(operations, resource), rule("CREATE", "configmaps")},
	}}})
	s.eventually("the webhook to be in force", func() bool {
		require.NoError(s.t, s.Client.Create(s.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "probe"}}, client.DryRunAll))
		return reached.Load()
	})
}

// A simulatedNode is package fake's kubelet, behind the real API server.
type simulatedNode struct {
	*fake.Kubelet
	stop func()
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// seeingOnly shows a kubelet the pods of its node alone. It would otherwise take any pod that has no node yet.
func seeingOnly(node string, config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/pods") {
				r = r.Clone(r.Context())
				r.URL.RawQuery += "&fieldSelector=spec.nodeName%3D" + node
			}
			return next.RoundTrip(r)
		})
	})
	return config
}

// twelveNodes gives a DaemonSet nodes of its own. They are too small for any pod that asks for memory.
func twelveNodes(s *side) {
	for i := range 12 {
		name := fmt.Sprint(s.namespace, "-", i)
		kubelet, err := fake.NewKubelet(s.ctx, seeingOnly(name, s.Config), fake.KubeletOptions{
			NodeName: name, Namespace: s.namespace, Capacity: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Mi")},
			Images: map[string]fake.Image{cluster.Image("v1"): {StopTime: 2 * time.Second}},
		})
		require.NoError(s.t, err)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		s.t.Cleanup(func() { assert.NoError(s.t, s.Client.Delete(context.Background(), node)) })
		s.patchObject(node, `metadata: {labels: {pool: `+s.namespace+`}}`)
		s.nodes = append(s.nodes, &simulatedNode{kubelet, s.runNode(kubelet)})
	}
	s.patch(`{template: {spec: {nodeSelector: {pool: ` + s.namespace + `}}}}`)
}

// runNode runs a kubelet, and renews the lease by which the node controller tells that it lives.
func (s *side) runNode(kubelet *fake.Kubelet) (stop func()) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: kubelet.NodeName()}}
	s.add(lease.DeepCopy())
	ctx, cancel := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Add(2)
	go func() {
		defer running.Done()
		assert.NoError(s.t, kubelet.Run(ctx))
	}()
	go func() {
		defer running.Done()
		wait.UntilWithContext(ctx, func(context.Context) {
			renewal := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
			assert.NoError(s.t, s.Client.Patch(s.ctx, lease, client.RawPatch(types.MergePatchType, renewal)))
		}, 10*time.Second)
	}()
	stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(stop)
	return stop
}
