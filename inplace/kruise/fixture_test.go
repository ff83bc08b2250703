package kruise_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
	"github.com/podupdate/podupdate/internal/testing/stepped"
)

const (
	stateKey    = "apps.kruise.io/inplace-update-state"
	graceKey    = "apps.kruise.io/inplace-update-grace"
	daemonKey   = "apps.kruise.io/runtime-containers-meta"
	stampKey    = "podupdate.io/stamp"
	progressKey = "podupdate.io/progress"
	revisionKey = "controller-revision-hash"
)

// An edit changes a template, or a pod in the same way.
type edit func(*metav1.ObjectMeta, *corev1.PodSpec)

func image(container int, name string) edit {
	return func(_ *metav1.ObjectMeta, spec *corev1.PodSpec) { spec.Containers[container].Image = name }
}

func label(key, value string) edit {
	return func(meta *metav1.ObjectMeta, _ *corev1.PodSpec) { metav1.SetMetaDataLabel(meta, key, value) }
}

func annotation(key, value string) edit {
	return func(meta *metav1.ObjectMeta, _ *corev1.PodSpec) { metav1.SetMetaDataAnnotation(meta, key, value) }
}

// limit is for container b, which has limits only and restarts for memory.
func limit(name corev1.ResourceName, amount string) edit {
	return func(_ *metav1.ObjectMeta, spec *corev1.PodSpec) {
		resources := &spec.Containers[1].Resources
		if resources.Limits[name] = resource.MustParse(amount); resources.Requests != nil {
			resources.Requests[name] = resource.MustParse(amount)
		}
	}
}

func template(edits ...edit) *corev1.PodTemplateSpec {
	t := &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"tier": "web"}, Annotations: map[string]string{"config": "1"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "a", Image: "a:1"},
			{
				Name: "b", Image: "b:1",
				Env: []corev1.EnvVar{{Name: "CONFIG", ValueFrom: &corev1.EnvVarSource{
					FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['config']"},
				}}},
				Resources:    corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")}},
				ResizePolicy: []corev1.ContainerResizePolicy{{ResourceName: "memory", RestartPolicy: corev1.RestartContainer}},
			},
		}},
	}
	for _, edit := range edits {
		edit(&t.ObjectMeta, &t.Spec)
	}
	return t
}

func newTarget(t testing.TB, revision string, options inplace.TargetOptions, edits ...edit) *inplace.Target {
	options.Labels, options.Priorities = map[string]string{revisionKey: revision}, map[string]int{"a": 2, "b": 1}
	target, err := inplace.NewTarget(template(edits...), options)
	require.NoError(t, err)
	return target
}

// A fixture is a cluster with one running pod that Kruise made, and that admission changed.
type fixture struct {
	*testing.T
	*stepped.Cluster
	updater *inplace.Updater
}

func newFixture(t *testing.T, gated bool) *fixture {
	f := &fixture{T: t}
	f.Cluster = stepped.New(t, fake.Options{Kubelet: fake.KubeletOptions{Images: map[string]fake.Image{
		"a:alias": {Content: "a:1"}, "a:typo": {Unpullable: true}, "a:unready": {NeverReady: true}, "a:slow": {PullTime: 20 * time.Second},
	}}})
	f.updater = f.NewUpdater(inplace.Options{Cluster: f.Capabilities()})

	first := template(label(revisionKey, "web-1"), label("injected", "yes"))
	pod := &corev1.Pod{ObjectMeta: first.ObjectMeta, Spec: first.Spec}
	pod.Namespace, pod.Name = "default", "web"
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "proxy", Image: "proxy:1"})
	if gated {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}
	}
	f.Create(pod)
	if gated {
		f.setGate(corev1.ConditionTrue)
	}
	f.Settle()
	f.Kubelet().TakeEvents()
	f.Clock.Step(time.Hour)
	return f
}

func (f *fixture) pod() *corev1.Pod { return f.Pod(podKey()) }

func (f *fixture) setGate(status corev1.ConditionStatus) {
	_, err := condition.NewWriter(f.Adapter, condition.Options{}).Set(f.Ctx, f.pod(), corev1.PodCondition{Type: inplace.DefaultGate, Status: status})
	require.NoError(f, err)
}

// drain closes the gate as Kruise does ahead of an update.
func (f *fixture) drain() {
	f.setGate(corev1.ConditionFalse)
	f.Settle()
}

func (f *fixture) write(edits ...edit) {
	pod := f.pod()
	for _, edit := range edits {
		edit(&pod.ObjectMeta, &pod.Spec)
	}
	require.NoError(f, f.Client().Update(f.Ctx, pod))
}

func (f *fixture) resize(edit edit) {
	pod := f.pod()
	resized := pod.DeepCopy()
	edit(&resized.ObjectMeta, &resized.Spec)
	_, err := f.Adapter.PatchPodResource(f.Ctx, resized, client.StrategicMergeFrom(pod))
	require.NoError(f, err)
}

// begin is Kruise's first write for revision 2. In fields, NOW is the time and OLD a's imageID.
func (f *fixture) begin(fields string, edits ...edit) {
	state := strings.NewReplacer("NOW", f.Clock.Now().Format(time.RFC3339), "OLD", f.pod().Status.ContainerStatuses[0].ImageID).
		Replace(`{"revision":"web-2","updateTimestamp":"NOW",` + fields + `}`)
	f.write(append(edits, label(revisionKey, "web-2"), annotation(stateKey, state))...)
}

// takeOver checks that the write changes neither its argument nor the spec, and is the last.
func (f *fixture) takeOver(current *inplace.Target) {
	pod := f.pod()
	write, err := kruise.TakeOver(pod, current, f.Clock.Now())
	require.NoError(f, err)
	require.Equal(f, f.pod(), pod)
	taken, err := write.Send(f.Ctx, f.Adapter, pod)
	require.NoError(f, err)
	require.Equal(f, pod.Spec, taken.Spec)
	require.Equal(f, pod.Labels, taken.Labels)
	require.NotContains(f, fmt.Sprint(taken.Annotations), "inplace-update-")
	write, err = kruise.TakeOver(taken, current, f.Clock.Now())
	require.NoError(f, err)
	require.Nil(f, write)
}

func (f *fixture) reconcile(target *inplace.Target) inplace.Result {
	result, err := f.updater.Reconcile(f.Ctx, f.pod(), target)
	require.NoError(f, err)
	return result
}

// finish reconciles once a second until the pod is done and Ready.
func (f *fixture) finish(target *inplace.Target) {
	result := f.reconcile(target)
	for seconds := 0; result.Phase != inplace.Done; seconds++ {
		require.Less(f, seconds, 120, result.String())
		f.Clock.Step(time.Second)
		f.Settle()
		result = f.reconcile(target)
	}
	for _, c := range result.Pod.Spec.Containers {
		require.Equal(f, c.Image, f.Truth(podKey(), c.Name).Image, "done too early")
	}
	f.Settle()
	require.False(f, inplace.Unavailable(f.pod()))
}

// starts returns the images that containers have been started from, in order.
func (f *fixture) starts() (images []string) {
	for _, event := range f.Kubelet().TakeEvents() {
		if event.Started {
			images = append(images, event.Image)
		}
		require.False(f, event.PodReady && len(f.pod().Spec.ReadinessGates) > 0, "%+v on a pod that serves", event)
	}
	return images
}

func podKey() client.ObjectKey { return client.ObjectKey{Namespace: "default", Name: "web"} }

// report is the daemon's annotation for one container.
func report(name, id string, hash uint64) string {
	return fmt.Sprintf(`{"containers":[{"name":%q,"containerID":%q,"restartCount":1,"hashes":{"plainHash":%d}}]}`, name, id, hash)
}

// readPod returns a pod of the first revision as a server would, with no server.
func readPod(edits ...edit) *corev1.Pod {
	t := template(edits...)
	t.Namespace, t.Name, t.UID, t.ResourceVersion = "default", "web", "uid", "1"
	pod := &corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}
	pod.Spec.NodeName = "node"
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: inplace.DefaultGate, Status: corev1.ConditionFalse}}
	for _, c := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, ContainerID: "containerd://" + c.Name, Image: c.Image, ImageID: "sha256:" + c.Name, Ready: true,
			Resources: c.Resources.DeepCopy(), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	return pod
}
