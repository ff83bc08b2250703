package inplace_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/testing/stepped"
)

const (
	stampKey    = "podupdate.io/stamp"
	progressKey = "podupdate.io/progress"

	// Tests spell a template as strategic merge patches, in YAML, of this one.
	baseTemplate = `
metadata: {labels: {app: db}}
spec:
  initContainers: [{name: init, image: "hub/init:1"}, {name: side, image: "hub/side:1", restartPolicy: Always}]
  containers:
  - {name: a, image: "hub/app:1", resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}}
  - {name: b, image: "hub/app:1"}`

	restartsForCPU = `resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]`
	readsAppLabel  = `env: [{name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}]`
	readsCPUOfA    = `env: [{name: CPU, valueFrom: {resourceFieldRef: {containerName: a, resource: requests.cpu, divisor: 1m}}}]`
)

func spec(fields string) string     { return "spec: {" + fields + "}" }
func a(fields string) string        { return spec("containers: [{name: a, " + fields + "}]") }
func b(fields string) string        { return spec("containers: [{name: b, " + fields + "}]") }
func side(fields string) string     { return spec("initContainers: [{name: side, " + fields + "}]") }
func initial(fields string) string  { return spec("initContainers: [{name: init, " + fields + "}]") }
func labels(fields string) string   { return "metadata: {labels: {" + fields + "}}" }
func annotate(fields string) string { return "metadata: {annotations: {" + fields + "}}" }
func image(tag string) string       { return `image: "hub/app:` + tag + `"` }
func cpu(request string) string     { return "resources: {requests: {cpu: " + request + "}}" }
func list(items ...string) []string { return items }

func toJSON(t testing.TB, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return data
}

func templateJSON(t testing.TB, patches ...string) []byte {
	t.Helper()
	data := toJSON(t, baseTemplate)
	for _, patch := range patches {
		var err error
		data, err = strategicpatch.StrategicMergePatch(data, toJSON(t, patch), corev1.PodTemplateSpec{})
		require.NoError(t, err)
	}
	return data
}

func template(t testing.TB, patches ...string) *corev1.PodTemplateSpec {
	t.Helper()
	typed := &corev1.PodTemplateSpec{}
	require.NoError(t, json.Unmarshal(templateJSON(t, patches...), typed))
	return typed
}

func newTarget(t testing.TB, options inplace.TargetOptions, patches ...string) *inplace.Target {
	t.Helper()
	target, err := inplace.NewTargetFromJSON(templateJSON(t, patches...), options)
	require.NoError(t, err)
	return target
}

func clusterOf(t testing.TB, version string) inplace.Cluster {
	t.Helper()
	cluster, err := inplace.ClusterOf(version)
	require.NoError(t, err)
	return cluster
}

// changes spells each as "path Effect Reason".
func changes(plan inplace.Plan) []string {
	var lines []string
	for _, c := range plan.Changes {
		lines = append(lines, c.Path+" "+string(c.Effect)+" "+string(c.Reason))
	}
	return lines
}

// A rig is one pod on a fake cluster whose kubelet and clock move only when told to.
type rig struct {
	*stepped.Cluster
	t       *testing.T
	ctx     context.Context
	clock   *clocktesting.FakeClock
	updater *inplace.Updater
	key     types.NamespacedName
	// base and options are those of every target, and patches what the pod was created with.
	base    []string
	options inplace.TargetOptions
	target  *inplace.Target
	stops   []fake.Event
}

// newRig starts a cluster with no pod yet. Its node has 4 CPUs.
func newRig(t *testing.T, options fake.Options) *rig {
	t.Helper()
	options.Kubelet.Capacity = template(t, a(cpu("4"))).Spec.Containers[0].Resources.Requests.DeepCopy()
	delete(options.Kubelet.Capacity, corev1.ResourceMemory)
	options.Kubelet.Images = map[string]fake.Image{
		"hub/app:1": {Content: "1"}, "hub/app:alias": {Content: "1"}, "hub/app:bad": {Unpullable: true},
		"hub/app:crash": {Crashes: true}, "hub/app:later": {Crashes: true, CrashAfter: time.Second},
		"hub/app:slow": {StopTime: 20 * time.Second}, "hub/app:unready": {NeverReady: true}, "hub/app:local": {SideLoaded: true},
	}
	c := stepped.New(t, options)
	r := &rig{Cluster: c, t: t, ctx: c.Ctx, clock: c.Clock, key: types.NamespacedName{Namespace: "default", Name: "db"}}
	capabilities := r.Capabilities()
	if gate := options.ResizeGate; gate != nil && *gate && capabilities.Resize == inplace.ResizeNone {
		capabilities.Resize = inplace.ResizeThroughPod
	}
	r.use(inplace.Options{Cluster: capabilities})
	return r
}

func (r *rig) use(options inplace.Options) { r.updater = r.NewUpdater(options) }

// running returns a rig with a stamped, gated pod that is Ready.
func running(t *testing.T, base ...string) *rig {
	t.Helper()
	return newRig(t, fake.Options{}).start(base...)
}

func (r *rig) start(base ...string) *rig {
	r.t.Helper()
	r.base = base
	r.aim()
	pod, err := r.target.Stamp(r.newPod())
	require.NoError(r.t, err)
	r.create(pod)
	r.finish()
	r.TakeRequests()
	return r
}

func (r *rig) newPod() *corev1.Pod {
	typed := template(r.t, r.base...)
	typed.Namespace, typed.Name = r.key.Namespace, r.key.Name
	return &corev1.Pod{ObjectMeta: typed.ObjectMeta, Spec: typed.Spec}
}

func (r *rig) create(pod *corev1.Pod) {
	r.t.Helper()
	r.Create(pod)
	r.settle()
}

// aim sets the target to the pod's first template with patches.
func (r *rig) aim(patches ...string) *rig {
	r.t.Helper()
	r.target = newTarget(r.t, r.options, append(append([]string{}, r.base...), patches...)...)
	return r
}

func (r *rig) pod() *corev1.Pod                 { return r.Pod(r.key) }
func (r *rig) truth(name string) fake.Container { return r.Truth(r.key, name) }
func (r *rig) settle()                          { r.Settle() }
func (r *rig) pass(d time.Duration)             { r.Pass(d) }

// patch writes as another controller would.
func (r *rig) patch(text string, subresource ...string) {
	r.t.Helper()
	_, err := r.Clientset().CoreV1().Pods(r.key.Namespace).Patch(r.ctx, r.key.Name, types.StrategicMergePatchType,
		toJSON(r.t, text), metav1.PatchOptions{}, subresource...)
	require.NoError(r.t, err)
	r.TakeRequests()
}

func (r *rig) move(moves ...fake.Move) {
	r.t.Helper()
	for _, move := range moves {
		for moved := true; moved; {
			var err error
			moved, err = r.Kubelet().Step(r.ctx, r.key, move)
			require.NoError(r.t, err)
		}
	}
}

func (r *rig) try() (inplace.Result, error) {
	r.t.Helper()
	pod := r.pod()
	before := pod.DeepCopy()
	result, err := r.updater.Reconcile(r.ctx, pod, r.target)
	require.Equal(r.t, before, pod, "the argument was modified")
	return result, err
}

func (r *rig) reconcile() inplace.Result {
	r.t.Helper()
	result, err := r.try()
	require.NoError(r.t, err)
	return result
}

func (r *rig) expect(phase inplace.Phase, reason inplace.Reason) inplace.Result {
	r.t.Helper()
	result := r.reconcile()
	require.Equal(r.t, string(phase)+" "+string(reason), string(result.Phase)+" "+string(result.Reason), result.Message)
	return result
}

// write drains the pod and writes the images, which the kubelet has yet to see.
func (r *rig) write() {
	r.t.Helper()
	r.expect(inplace.Waiting, inplace.ReasonDraining)
	r.settle()
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
}

// run reconciles until there is nothing to wait for, and lets time pass only when asked to.
func (r *rig) run() inplace.Result {
	r.t.Helper()
	for range 40 {
		before := r.pod().ResourceVersion
		result := r.reconcile()
		if r.settle(); r.pod().ResourceVersion != before {
			continue
		}
		if result.Phase != inplace.Waiting {
			return result
		}
		require.Positive(r.t, result.RequeueAfter, "nothing will ever happen: %s", result.Status)
		r.pass(min(result.RequeueAfter, time.Minute))
	}
	require.FailNow(r.t, "the update does not end", r.reconcile().String())
	return inplace.Result{}
}

func (r *rig) endsAs(phase inplace.Phase, reason inplace.Reason) inplace.Result {
	r.t.Helper()
	r.run()
	return r.expect(phase, reason)
}

func (r *rig) finish() {
	r.t.Helper()
	r.endsAs(inplace.Done, "")
	require.False(r.t, inplace.Unavailable(r.pod()))
}

func (r *rig) gateOpen() bool { return condition.IsTrue(r.pod(), inplace.DefaultGate) }

// restarted returns the planned stops so far, in order. None may have hit a gated, Ready pod.
func (r *rig) restarted() (names []string) {
	r.t.Helper()
	r.stops = append(r.stops, r.Kubelet().TakeEvents()...)
	for _, e := range r.stops {
		if !e.Started && (e.Cause == fake.CauseSpecChange || e.Cause == fake.CauseResize) {
			require.False(r.t, e.PodReady && len(r.pod().Spec.ReadinessGates) > 0, "%s was stopped while the pod was Ready", e.Container)
			names = append(names, e.Container)
		}
	}
	return names
}

// sent returns our requests since the last call, as "verb/subresource", and their bytes.
func (r *rig) sent() (requests []string, bytes int) {
	for _, request := range r.TakeRequests() {
		if request.Kubelet {
			continue
		}
		name := request.Verb + "/" + request.Subresource
		if request.DryRun {
			name += " dry"
		}
		if request.Code >= 300 {
			name += " refused"
		}
		requests, bytes = append(requests, name), bytes+len(request.Body)
	}
	return requests, bytes
}

func (r *rig) requests() []string {
	requests, _ := r.sent()
	return requests
}

// writesSent leaves out the reads, of which older Go types need some.
func (r *rig) writesSent() []string {
	return slices.DeleteFunc(r.requests(), func(request string) bool { return request == "get/" })
}
