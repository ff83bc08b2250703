package prepull_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
)

const pullLabel = "podupdate.io/pull"

type bench struct {
	*testing.T
	ctx     context.Context
	clock   *clocktesting.FakeClock
	cluster *fake.Cluster
	pods    corev1client.PodInterface
	puller  *prepull.Puller
}

func newBench(t *testing.T, capacity corev1.ResourceList) *bench {
	b := &bench{T: t, ctx: context.Background(), clock: clocktesting.NewFakeClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))}
	b.cluster = fake.New(t, fake.Options{Clock: b.clock, Kubelet: fake.KubeletOptions{
		Capacity: capacity, Images: map[string]fake.Image{"app:typo": {Unpullable: true}, "app:slow": {PullTime: time.Hour}},
	}})
	b.pods = b.cluster.Clientset().CoreV1().Pods("default")
	b.use(prepull.Options{})
	return b
}

func (b *bench) use(options prepull.Options) {
	b.puller = prepull.New(b.cluster.Clientset().CoreV1(), options)
}

func (b *bench) workload(name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": "web"}},
		Spec: corev1.PodSpec{
			NodeName:   b.cluster.Kubelet().NodeName(),
			Containers: []corev1.Container{{Name: "app", Image: "app:1"}, {Name: "log", Image: "log:1"}},
		},
	}
	for _, edit := range edits {
		edit(pod)
	}
	require.NoError(b, b.cluster.Client().Create(b.ctx, pod))
	return pod
}

func (b *bench) settle() { require.NoError(b, b.cluster.Kubelet().Settle(b.ctx)) }

// pull asks for one image, and checks that the pod is left alone.
func (b *bench) pull(pod *corev1.Pod, image string) inplace.Status {
	before := pod.DeepCopy()
	status, err := b.puller.Pull(b.ctx, pod, map[string]string{"app": image})
	require.NoError(b, err)
	require.Equal(b, before, pod)
	return status
}

func (b *bench) release(pod *corev1.Pod) { require.NoError(b, b.puller.Release(b.ctx, pod)) }

// pulling returns the pods, in any namespace, that are not workloads'.
func (b *bench) pulling() []corev1.Pod {
	list, err := b.cluster.Clientset().CoreV1().Pods("").List(b.ctx, metav1.ListOptions{LabelSelector: "app!=web"})
	require.NoError(b, err)
	return list.Items
}

func (b *bench) only() *corev1.Pod {
	pods := b.pulling()
	require.Len(b, pods, 1)
	return &pods[0]
}

// owners returns the names of each pulling pod's owners.
func (b *bench) owners() (owners [][]string) {
	for _, pod := range b.pulling() {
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
func (b *bench) before(verb string, race func()) {
	var remove func()
	remove = b.cluster.Intercept(func(r fake.Request) error {
		if r.Verb == verb {
			remove()
			race()
		}
		return nil
	})
}

// admit changes pulling pods as they are created.
func (b *bench) admit(edit func(*corev1.Pod)) {
	b.cluster.Admit(func(a fake.Admission) error {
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
