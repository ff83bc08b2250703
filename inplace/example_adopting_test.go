package inplace_test

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// A controller with no old template and no readiness gate makes one write in each pass.
func ExampleNextStep_planThenCommit() {
	ctx, db := context.Background(), startDatabase()
	defer db.server.Close()
	pods, cluster := db.pods, db.cluster

	pass := func(pod *corev1.Pod, desired *corev1.PodTemplateSpec) (inplace.Step, error) {
		// Plan, with no I/O. The pod's revision hash vouches for the fields that cannot change.
		target, err := inplace.NewTarget(desired, inplace.TargetOptions{Keys: inplace.Keys{Recreate: []string{"kubeblocks.io/restart"}}})
		if err != nil {
			return inplace.Step{}, err
		}
		step, err := inplace.NextStep(pod, target.Vouched(), cluster, time.Now())
		if err != nil || step.Write == nil {
			return step, err
		}
		fmt.Println("write to", cmp.Or(step.Write.Subresource, "pod"), "with restarts to come:", step.Plan.Restarts)

		// Commit. After turns a refusal into a verdict, with one more write to record it.
		answer, err := step.Write.Send(ctx, pods, pod)
		if err == nil && !step.Write.DryRun {
			return step, nil
		}
		if step, err = step.After(answer, err); err != nil || step.Write == nil {
			return step, err
		}
		return step.After(step.Write.Send(ctx, pods, step.Pod))
	}

	for step := (inplace.Step{}); step.Phase != inplace.Done; {
		var err error
		step, err = pass(db.read(), databaseTemplate("db:2", "2"))
		db.check(err)
	}
	fmt.Println(db)
	// Output:
	// write to pod with restarts to come: [db]
	// write to resize with restarts to come: [db]
	// write to pod with restarts to come: [db]
	// write to pod with restarts to come: []
	// db:2 with 2 CPU restarted 1 times; exporter:1 restarted 0 times
}

// A pod from before the library is stamped as it is.
func ExampleAdopt_withNoRestart() {
	ctx, db := context.Background(), startDatabase()
	defer db.server.Close()
	pods, pod := db.pods, db.read()
	current, err := inplace.NewTarget(databaseTemplate("db:1", "1"), inplace.TargetOptions{})
	db.check(err)

	write, err := inplace.Adopt(pod, current)
	if write != nil {
		pod, err = write.Send(ctx, pods, pod)
	}
	db.check(err)

	plan, err := inplace.PlanPod(pod, current, db.cluster, time.Now())
	db.check(err)
	fmt.Println(plan)
	fmt.Println(db)
	// Output:
	// UpToDate
	// db:1 with 1 CPU restarted 0 times; exporter:1 restarted 0 times
}

// A controller that injects a container updates that one alone.
func ExampleTargetOptions_owner() {
	ctx, db := context.Background(), startDatabase()
	defer db.server.Close()
	updater, pod := inplace.NewUpdater(db.pods, inplace.Options{Cluster: db.cluster}), db.read()

	injected := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "exporter", Image: "exporter:2"}}}}
	target, err := inplace.NewTarget(injected, inplace.TargetOptions{Owner: "exporters"})
	db.check(err)
	result, err := updater.Reconcile(ctx, pod, target.Vouched())
	db.check(err)

	fmt.Println(result.Plan)
	fmt.Println(db)
	// Output:
	// InPlace, restarting exporter
	//   spec.containers[exporter].image: exporter:1 → exporter:2 (Restart, ImageChanged)
	// db:1 with 1 CPU restarted 0 times; exporter:2 restarted 1 times
}

func databaseTemplate(image, cpus string) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "db", Image: image, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpus)}},
	}}}}
}

// A runningDatabase is a cluster with one pod, which has an injected container and no stamp.
type runningDatabase struct {
	server  *fake.Cluster
	pods    podadapter.AdapterWithPatch
	cluster inplace.Cluster
}

func startDatabase() (db runningDatabase) {
	var err error
	db.server, err = fake.Start(fake.Options{})
	db.check(err)
	db.pods = podadapter.NewRuntime(db.server.Client())
	db.cluster, err = inplace.Discover(context.Background(), db.server.Clientset().Discovery())
	db.check(err)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db-0"}, Spec: databaseTemplate("db:1", "1").Spec}
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "exporter", Image: "exporter:1"})
	db.check(db.server.Client().Create(context.Background(), pod))
	return db
}

// read lets the kubelet catch up first.
func (db runningDatabase) read() *corev1.Pod {
	db.check(db.server.Kubelet().Settle(context.Background()))
	pod, err := db.pods.GetPod(context.Background(), "default", "db-0")
	db.check(err)
	return pod
}

func (db runningDatabase) String() string {
	pod := db.read()
	spec, status := pod.Spec.Containers, pod.Status.ContainerStatuses
	return fmt.Sprintf("%s with %s CPU restarted %d times; %s restarted %d times",
		spec[0].Image, status[0].Resources.Requests.Cpu(), status[0].RestartCount, spec[1].Image, status[1].RestartCount)
}

func (runningDatabase) check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
