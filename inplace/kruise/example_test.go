package kruise_test

import (
	"context"
	"fmt"
	"log"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
	"github.com/podupdate/podupdate/podadapter"
)

// Kruise has labelled a pod with a new revision, and has yet to write its image.
func Example() {
	ctx := context.Background()
	cluster := must(fake.Start(fake.Options{}))
	defer cluster.Close()
	must(cluster.Clientset().CoreV1().Pods("default").Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "web", Labels: map[string]string{"controller-revision-hash": "web-2"},
			Annotations: map[string]string{"apps.kruise.io/inplace-update-grace": `{"revision":"web-2","containerImages":{"app":"app:2"}}`},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}},
	}, metav1.CreateOptions{}))
	revision := &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Name: "web-2"},
		Data:       runtime.RawExtension{Raw: []byte(`{"spec":{"template":{"$patch":"replace","spec":{"containers":[{"name":"app","image":"app:2"}]}}}}`)},
	}

	pods := podadapter.NewRuntime(cluster.Client())
	c := controller{pods: pods, updater: inplace.NewUpdater(pods, inplace.Options{})}
	for range 2 {
		if err := cluster.Kubelet().Settle(ctx); err != nil {
			log.Panic(err)
		}
		pod := must(pods.GetPod(ctx, "default", "web"))
		target := must(targetFor(revision, pod))
		result := must(c.update(ctx, pod, target, target))
		fmt.Println(result.Phase, "and running", result.Pod.Status.ContainerStatuses[0].Image)
	}

	pod := must(c.handBack(ctx, must(pods.GetPod(ctx, "default", "web"))))
	fmt.Println("handed back with", len(pod.Annotations), "annotations")
	// Output:
	// Waiting and running docker.io/library/app:1
	// Done and running docker.io/library/app:2
	// handed back with 0 annotations
}

type controller struct {
	pods    podadapter.AdapterWithPatch
	updater *inplace.Updater
}

func targetFor(revision *appsv1.ControllerRevision, pod *corev1.Pod) (*inplace.Target, error) {
	priorities, err := kruise.Priorities(pod)
	if err != nil {
		return nil, err
	}
	return inplace.NewTargetFromRevision(revision, inplace.TargetOptions{
		Labels:      map[string]string{"controller-revision-hash": revision.Name},
		GracePeriod: 10 * time.Second,
		Priorities:  priorities,
		StaleEnv:    inplace.StaleEnvAgent,
		Witness:     kruise.Witness,
	})
}

// update brings a pod whose label names current to wanted.
func (c controller) update(ctx context.Context, pod *corev1.Pod, current, wanted *inplace.Target) (inplace.Result, error) {
	write, err := kruise.TakeOver(pod, current, time.Now())
	if write != nil {
		pod, err = write.Send(ctx, c.pods, pod)
	}
	if err != nil {
		return inplace.Result{}, err
	}
	return c.updater.Reconcile(ctx, pod, wanted)
}

func (c controller) handBack(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	write, err := kruise.HandBack(pod) // ErrUnsettled during an update
	if write != nil {
		pod, err = write.Send(ctx, c.pods, pod)
	}
	return pod, err
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
