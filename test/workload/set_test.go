//go:build linux

package workload

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/operator"
	"github.com/podupdate/podupdate/test/internal/rig"
)

const (
	source   = "../../examples/workload"
	patience = 3 * time.Minute
	tick     = 200 * time.Millisecond
)

// install applies the example's RBAC, leaves it for the next run, and returns the account's token.
func install(t testing.TB, c *cluster.Cluster) string {
	for _, object := range operator.Manifest(t, source+"/deploy/controller/rbac.yaml") {
		require.NoError(t, client.IgnoreAlreadyExists(c.Client.Create(cluster.Context(t), object)))
	}
	return operator.Token(t, c, "podupdate-system", "podupdate-workload")
}

// A set is a StatefulSet or DaemonSet named web, with a Service, in a namespace of its own.
type set struct {
	*cluster.Cluster
	t               testing.TB
	ctx             context.Context
	kind, namespace string
	object          *unstructured.Unstructured
	replicas        int
	inPlace         bool
	// journal is the directory on the node in which containers note that they were told to stop.
	journal string
}

// newSet takes a DaemonSet's replicas to be the number of its nodes. Each patch is a strategic merge
// patch of the set, in YAML.
func newSet(t testing.TB, c *cluster.Cluster, kind string, replicas int, inPlace bool, patches ...string) *set {
	s := &set{Cluster: c, t: t, ctx: cluster.Context(t), kind: kind, namespace: c.Namespace(t), replicas: replicas, inPlace: inPlace, journal: t.TempDir()}
	own, strategy, gates := "", "RollingUpdate", "[]"
	if kind == "StatefulSet" {
		own = fmt.Sprintf("replicas: %d\n  serviceName: web\n  podManagementPolicy: Parallel", replicas)
	}
	if inPlace {
		strategy, gates = "OnDelete", "[{conditionType: InPlaceUpdateReady}]"
	}
	s.create(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: None, selector: {app: web}, ports: [{port: 80}]}}`)
	s.object = s.create(fmt.Sprintf(`
apiVersion: apps/v1
kind: %s
metadata: {name: web, annotations: {podupdate.io/in-place: "%t"}}
spec:
  %s
  updateStrategy: {type: %s}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      readinessGates: %s
      automountServiceAccountToken: false
      volumes: [{name: journal, hostPath: {path: %q}}]
      containers:
        - name: app
          image: %s
          command: [sh, -c, "trap 'echo $HOSTNAME >>/journal/stops; exit 0' TERM; sleep 86400 & wait"]
          volumeMounts: [{name: journal, mountPath: /journal}]
          resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: 200m, memory: 64Mi}}
`, kind, inPlace, own, strategy, gates, s.journal, cluster.Image("v1")), patches...)
	// Otherwise the set would replace the pods that the namespace's clean-up deletes.
	t.Cleanup(func() { assert.NoError(t, client.IgnoreNotFound(c.Client.Delete(context.Background(), s.object))) })
	return s
}

func toJSON(t testing.TB, text string) []byte {
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return data
}

// create takes patches only for a set.
func (s *set) create(text string, patches ...string) *unstructured.Unstructured {
	object, data := &unstructured.Unstructured{}, toJSON(s.t, text)
	for _, patch := range patches {
		var err error
		data, err = strategicpatch.StrategicMergePatch(data, toJSON(s.t, patch), appsv1.StatefulSet{})
		require.NoError(s.t, err)
	}
	require.NoError(s.t, object.UnmarshalJSON(data))
	object.SetNamespace(s.namespace)
	require.NoError(s.t, s.Client.Create(s.ctx, object))
	return object
}

// patch takes a strategic merge patch of the spec, in YAML.
func (s *set) patch(spec string) {
	s.patchObject(s.object, "spec: "+spec)
}

func (s *set) patchObject(object client.Object, patch string) {
	require.NoError(s.t, s.Client.Patch(s.ctx, object, client.RawPatch(types.StrategicMergePatchType, toJSON(s.t, patch))))
}

func (s *set) patchContainer(fields string) {
	s.patch("{template: {spec: {containers: [{name: app, " + fields + "}]}}}")
}

func (s *set) setImage(image string) { s.patchContainer(fmt.Sprintf("image: %q", image)) }

// kubectl runs a command on the set.
func (s *set) kubectl(args ...string) string {
	args = append([]string{"--kubeconfig", s.Kubeconfig, "--cache-dir", s.t.TempDir(), "--namespace", s.namespace}, args...)
	out, err := exec.CommandContext(s.ctx, "kubectl", append(args, s.kind+"/web")...).CombinedOutput()
	require.NoError(s.t, err, "%s", out)
	return string(out)
}

func (s *set) undo() { s.kubectl("rollout", "undo") }

// wait is the command that the example's README gives. partition is the end of the condition's message.
func (s *set) wait(partition string) {
	s.kubectl("wait", "--timeout=3m", `--for=jsonpath={.status.conditions[?(@.type=="RolledOut")].message}=`+
		s.kubectl("get", "-o", "jsonpath=generation {.metadata.generation}")+partition)
}

func (s *set) pods() []corev1.Pod {
	var list corev1.PodList
	require.NoError(s.t, s.Client.List(s.ctx, &list, client.InNamespace(s.namespace)))
	return list.Items
}

func (s *set) uids() (uids []types.UID) {
	for _, pod := range s.pods() {
		uids = append(uids, pod.UID)
	}
	return uids
}

// eventually polls in the test's own goroutine, so that done may fail the test.
func (s *set) eventually(what string, done func() bool) {
	s.t.Helper()
	for start := time.Now(); !done(); time.Sleep(tick) {
		if time.Since(start) > patience {
			s.t.Fatalf("waiting for %s; there are %d pods, and these events:\n%s", what, len(s.pods()), s.kubectl("events", "--for"))
		}
	}
}

// settle waits until Kubernetes' own status says that the rollout is over.
func (s *set) settle() {
	s.t.Helper()
	key, n := client.ObjectKeyFromObject(s.object), int32(s.replicas)
	s.eventually("the end of the rollout", func() bool {
		if s.kind == "DaemonSet" {
			var d appsv1.DaemonSet
			require.NoError(s.t, s.Client.Get(s.ctx, key, &d))
			return d.Status.ObservedGeneration == d.Generation && d.Status.UpdatedNumberScheduled == n && d.Status.NumberReady == n
		}
		var set appsv1.StatefulSet
		require.NoError(s.t, s.Client.Get(s.ctx, key, &set))
		status := set.Status
		return status.ObservedGeneration == set.Generation && status.CurrentRevision == status.UpdateRevision &&
			status.Replicas == n && status.UpdatedReplicas == n && status.ReadyReplicas == n
	})
}

// assertRuns asks the containers themselves.
func (s *set) assertRuns(content string) {
	s.t.Helper()
	for _, pod := range s.pods() {
		assert.True(s.t, rig.IsReady(&pod), pod.Name)
		assert.Equal(s.t, content, s.Exec(s.t, &pod, "app", "cat", "/version"), pod.Name)
	}
}

func (s *set) events() []eventsv1.Event {
	var list eventsv1.EventList
	require.NoError(s.t, s.Client.List(s.ctx, &list, client.InNamespace(s.namespace)))
	return list.Items
}

func (s *set) waitForEvent(reason, text string) {
	s.t.Helper()
	s.eventually("an event with reason "+reason+" about "+text, func() bool {
		return slices.ContainsFunc(s.events(), func(e eventsv1.Event) bool {
			return e.Regarding.Kind == s.kind && e.Reason == reason && strings.Contains(e.Note, text)
		})
	})
}
