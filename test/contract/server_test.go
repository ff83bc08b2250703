package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// release is a minor version and the state of its resize gate.
type release struct {
	minor int
	gate  bool
}

func (r release) String() string {
	if r.gate && r.minor < 33 {
		return fmt.Sprintf("1.%dg", r.minor)
	}
	return fmt.Sprintf("1.%d", r.minor)
}

func (r release) resizesByDefault() bool  { return r.minor >= 33 }
func (r release) resizesThroughPod() bool { return r.gate && r.minor < 32 }
func (r release) hasResizeEndpoint() bool { return r.gate && r.minor >= 32 }

// server is one namespace of an API server.
type server struct {
	release
	ctx       context.Context
	namespace string
	config    *rest.Config
	clientset kubernetes.Interface
	client    client.WithWatch
	// One of these is set, for arranging what the API cannot.
	fake *fake.Cluster
	real *cluster.Cluster
}

// keepsRaises reports whether the kubelet raises a pod's cgroup for a container that is down.
func (s *server) keepsRaises() bool {
	return s.minor >= 37 || s.real != nil && s.real.KeepsRaises()
}

func (s *server) pods() corev1client.PodInterface { return s.clientset.CoreV1().Pods(s.namespace) }

func fakeServer(t *testing.T, r release) *server {
	t.Helper()
	c := fake.New(t, fake.Options{Version: fmt.Sprintf("1.%d", r.minor), ResizeGate: &r.gate})
	return &server{r, cluster.Context(t), "default", c.Config(), c.Clientset(), c.Client(), c, nil}
}

func realServer(t testing.TB) *server {
	t.Helper()
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	c := cluster.Connect(t)
	s := &server{release{minor: c.Minor}, cluster.Context(t), c.Namespace(t), c.Config, c.Clientset, c.Client, nil, c}
	s.minor = cmp.Or(s.emulatedMinor(t), s.minor)
	// Up to 1.31 discovery does not show the gate, but a server with it off drops resizePolicy.
	probe, err := s.pods().Create(s.ctx, parsePod(t, `{containers: [{name: app, image: app,
		resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]}]}`), metav1.CreateOptions{DryRun: dryRun()})
	require.NoError(t, err)
	s.gate = len(probe.Spec.Containers[0].ResizePolicy) > 0
	return s
}

// emulatedMinor is the version whose rules the server follows, or 0 if it does not say.
func (s *server) emulatedMinor(t testing.TB) int {
	t.Helper()
	body, err := s.clientset.CoreV1().RESTClient().Get().AbsPath("/version").DoRaw(s.ctx)
	require.NoError(t, err)
	var info struct {
		Minor int `json:"emulationMinor,string"`
	}
	require.NoError(t, json.Unmarshal(body, &info))
	return info.Minor
}

func dryRun() []string { return []string{metav1.DryRunAll} }

// onEachServer runs the test on the fake at every release, and on the real server if one is named.
func onEachServer(t *testing.T, test func(*testing.T, *server)) {
	t.Helper()
	for minor := 29; minor <= 37; minor++ {
		for _, r := range []release{{minor, false}, {minor, true}} {
			if r.gate || minor < 33 {
				t.Run("fake "+r.String(), func(t *testing.T) {
					t.Parallel()
					test(t, fakeServer(t, r))
				})
			}
		}
	}
	if os.Getenv("PODUPDATE_KUBECONFIG") != "" || os.Getenv("PODUPDATE_REQUIRE_CLUSTER") != "" {
		t.Run("real", func(t *testing.T) { test(t, realServer(t)) })
	}
}

func toJSON(t testing.TB, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
	require.NoError(t, err)
	return data
}

// parsePod makes a pod that no scheduler takes from a spec in YAML.
func parsePod(t testing.TB, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-"}}
	require.NoError(t, yaml.UnmarshalStrict(toJSON(t, spec), &pod.Spec))
	pod.Spec.SchedulerName = "none"
	return pod
}

const plainSpec = `{containers: [{name: app, image: "app:1"}]}`

func (s *server) create(t *testing.T, spec string) *corev1.Pod {
	t.Helper()
	return s.createPod(t, parsePod(t, spec))
}

func (s *server) createPod(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	created, err := s.pods().Create(s.ctx, pod, metav1.CreateOptions{})
	require.NoError(t, err)
	return created
}

func (s *server) get(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	live, err := s.pods().Get(s.ctx, pod.Name, metav1.GetOptions{})
	require.NoError(t, err)
	return live
}

// getRaw reads a pod with the fields that the Go types lack.
func (s *server) getRaw(t *testing.T, pod *corev1.Pod) *unstructured.Unstructured {
	t.Helper()
	raw := &unstructured.Unstructured{}
	raw.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	require.NoError(t, s.client.Get(s.ctx, client.ObjectKeyFromObject(pod), raw))
	return raw
}

// patch sends a strategic merge patch that is written in YAML.
func (s *server) patch(t *testing.T, pod *corev1.Pod, body string, subresource ...string) (*corev1.Pod, error) {
	t.Helper()
	return s.pods().Patch(s.ctx, pod.Name, types.StrategicMergePatchType, toJSON(t, body), metav1.PatchOptions{}, subresource...)
}

func (s *server) mustPatch(t *testing.T, pod *corev1.Pod, body string, subresource ...string) *corev1.Pod {
	t.Helper()
	patched, err := s.patch(t, pod, body, subresource...)
	require.NoError(t, err)
	return patched
}

const dropped = -1

// statusOf gives success the code 200, and a dropped connection the code dropped.
func statusOf(err error) metav1.Status {
	if err == nil {
		return metav1.Status{Code: 200}
	}
	if known, ok := err.(apierrors.APIStatus); ok {
		return known.Status()
	}
	return metav1.Status{Code: dropped, Message: err.Error()}
}

func code(err error) int { return int(statusOf(err).Code) }

// causes returns the fields that a refusal names, in order and without repeats.
func causes(err error) []string {
	var fields []string
	if details := statusOf(err).Details; details != nil {
		for _, cause := range details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// createRaw can send fields that the Go types lack.
func (s *server) createRaw(t *testing.T, pod string) *corev1.Pod {
	t.Helper()
	created, err := s.tryCreateRaw(t, pod)
	require.NoError(t, err)
	return created
}

func (s *server) tryCreateRaw(t *testing.T, pod string) (*corev1.Pod, error) {
	t.Helper()
	created := &corev1.Pod{}
	return created, s.clientset.CoreV1().RESTClient().Post().Namespace(s.namespace).Resource("pods").
		SetHeader("Content-Type", "application/json").Body(toJSON(t, pod)).Do(s.ctx).Into(created)
}

func podOf(specFields string) string {
	return `{metadata: {generateName: pod-}, spec: {schedulerName: none, ` + specFields + `}}`
}
