package prepull_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/internal/testing/stepped"
)

const pullLabel = "podupdate.io/pull"

// A fixture is a cluster with a puller, and no pods yet.
type fixture struct {
	*testing.T
	*stepped.Cluster
	pods   corev1client.PodInterface
	puller inplace.Puller
}

func newFixture(t *testing.T, capacity corev1.ResourceList) *fixture {
	return newFixtureOn(t, "1.34", capacity)
}

func newFixtureOn(t *testing.T, version string, capacity corev1.ResourceList) *fixture {
	f := &fixture{T: t}
	f.Cluster = stepped.New(t, fake.Options{Version: version, Kubelet: fake.KubeletOptions{
		Capacity: capacity, Images: map[string]fake.Image{"app:typo": {Unpullable: true}, "app:slow": {PullTime: time.Hour}},
	}})
	f.pods = f.Clientset().CoreV1().Pods("default")
	f.use(prepull.Options{})
	return f
}

func (f *fixture) use(options prepull.Options) {
	f.puller = prepull.New(f.Clientset().CoreV1(), options)
}

func (f *fixture) workload(name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": "web"}},
		Spec: corev1.PodSpec{
			NodeName:   f.Kubelet().NodeName(),
			Containers: []corev1.Container{{Name: "app", Image: "app:1"}, {Name: "log", Image: "log:1"}},
		},
	}
	for _, edit := range edits {
		edit(pod)
	}
	f.Create(pod)
	return pod
}

// pull asks for one image, and checks that the pod is left alone.
func (f *fixture) pull(pod *corev1.Pod, image string) inplace.Status {
	before := pod.DeepCopy()
	status, err := f.puller.Pull(f.Ctx, pod, map[string]string{"app": image}, nil)
	require.NoError(f, err)
	require.Equal(f, before, pod)
	return status
}

func (f *fixture) release(pod *corev1.Pod) { require.NoError(f, f.puller.Release(f.Ctx, pod)) }

// pulling returns the pods, in any namespace, that are not workloads'.
func (f *fixture) pulling() []corev1.Pod {
	list, err := f.Clientset().CoreV1().Pods("").List(f.Ctx, metav1.ListOptions{LabelSelector: "app!=web"})
	require.NoError(f, err)
	return list.Items
}

func (f *fixture) only() *corev1.Pod {
	pods := f.pulling()
	require.Len(f, pods, 1)
	return &pods[0]
}

// owners returns the names of each pulling pod's owners.
func (f *fixture) owners() (owners [][]string) {
	for _, pod := range f.pulling() {
		names := []string{}
		for _, owner := range pod.OwnerReferences {
			names = append(names, owner.Name)
		}
		slices.Sort(names)
		owners = append(owners, names)
	}
	slices.SortFunc(owners, slices.Compare)
	return owners
}

// before runs race just ahead of the next request with the verb.
func (f *fixture) before(verb string, race func()) {
	var remove func()
	remove = f.Intercept(func(r fake.Request) error {
		if r.Verb == verb {
			remove()
			race()
		}
		return nil
	})
}

// admit changes pulling pods as they are created.
func (f *fixture) admit(edit func(*corev1.Pod)) {
	f.Admit(func(a fake.Admission) error {
		if a.Old == nil && a.Pod.Labels[pullLabel] != "" {
			edit(a.Pod)
		}
		return nil
	})
}

func secrets(names ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		for _, name := range names {
			pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
		}
	}
}
