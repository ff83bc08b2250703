// Quickstart runs on an in-process cluster. First it updates one pod: it changes an image, resizes,
// and has a volume change refused. Then it rolls a new image out to a StatefulSet, one pod at a time.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
	"github.com/podupdate/podupdate/podadapter"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	clock := clocktesting.NewFakeClock(time.Now())
	cluster, err := fake.Start(fake.Options{Version: "1.34", Kinds: workloadtest.Kinds(), Clock: clock})
	if err != nil {
		return err
	}
	defer cluster.Close()
	capabilities, err := inplace.Discover(ctx, cluster.Clientset().Discovery())
	if err != nil {
		return err
	}
	c, options := cluster.Client(), inplace.Options{Cluster: capabilities, Clock: clock}
	d := demo{
		cluster: cluster,
		clock:   clock,
		updater: inplace.NewUpdater(podadapter.NewRuntime(c), options),
		roller:  workload.NewRoller(c, c, options),
		pod:     client.ObjectKey{Namespace: "default", Name: "db-0"},
	}

	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Name: "db", Image: "postgres:16.3", Resources: corev1.ResourceRequirements{
			Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")},
		}},
		{Name: "metrics", Image: "exporter:1"},
	}}}
	if err := d.create(ctx, template); err != nil {
		return err
	}

	template.Spec.Containers[0].Image = "postgres:16.4"
	if err := d.update(ctx, "Change an image", template); err != nil {
		return err
	}
	template.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("2Gi")
	if err := d.update(ctx, "Double the memory", template); err != nil {
		return err
	}
	template.Spec.Volumes = []corev1.Volume{{Name: "scratch"}}
	if err := d.update(ctx, "Add a volume", template); err != nil {
		return err
	}
	return d.updateStatefulSet(ctx)
}

type demo struct {
	cluster *fake.Cluster
	clock   *clocktesting.FakeClock
	updater *inplace.Updater
	roller  *workload.Roller
	pod     client.ObjectKey
}

func (d demo) create(ctx context.Context, template *corev1.PodTemplateSpec) error {
	target, err := inplace.NewTarget(template, inplace.TargetOptions{})
	if err != nil {
		return err
	}
	pod, err := target.Stamp(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.pod.Namespace, Name: d.pod.Name}, Spec: template.Spec,
	})
	if err != nil {
		return err
	}
	if err := d.cluster.Client().Create(ctx, pod); err != nil {
		return err
	}
	return d.update(ctx, "Open a new pod's readiness gate", template)
}

// update plays the part of one pod's controller, and lets the kubelet catch up between reconciles.
func (d demo) update(ctx context.Context, title string, template *corev1.PodTemplateSpec) error {
	fmt.Printf("# %s\n", title)
	target, err := inplace.NewTarget(template, inplace.TargetOptions{})
	if err != nil {
		return err
	}
	for pass := range 10 {
		if err := d.cluster.Kubelet().Settle(ctx); err != nil {
			return err
		}
		pod := &corev1.Pod{}
		if err := d.cluster.Client().Get(ctx, d.pod, pod); err != nil {
			return err
		}
		d.cluster.TakeRequests()
		result, err := d.updater.Reconcile(ctx, pod, target)
		if err != nil {
			return err
		}
		if pass == 0 {
			fmt.Println("Plan:", result.Plan)
		}
		for _, r := range d.cluster.TakeRequests() {
			fmt.Printf("Sent: %s %s\n", r.Verb, strings.TrimSuffix("pods/"+r.Subresource, "/"))
		}
		if fmt.Println("Phase:", result.Status); result.Phase != inplace.Waiting {
			fmt.Println()
			return nil
		}
	}
	return errors.New("the update did not end")
}

func (d demo) updateStatefulSet(ctx context.Context) error {
	c, labels := d.cluster.Client(), map[string]string{"app": "web"}
	set := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: ptr.To[int32](3),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			// Kubernetes creates the pods, and leaves their updates to us.
			UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				ReadinessGates: []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}},
				Containers:     []corev1.Container{{Name: "app", Image: "nginx:1.27"}},
			}},
		},
	}
	if err := c.Create(ctx, set); err != nil {
		return err
	}
	if err := d.rollOut(ctx, set, func(workload.Result) {}); err != nil {
		return err
	}

	fmt.Println("# Roll a new image out to a StatefulSet, one pod at a time")
	change := client.MergeFrom(set.DeepCopy())
	set.Spec.Template.Spec.Containers[0].Image = "nginx:1.28"
	if err := c.Patch(ctx, set, change); err != nil {
		return err
	}
	return d.rollOut(ctx, set, func(result workload.Result) {
		fmt.Printf("%d of %d updated, %d available: %v\n", result.Updated, result.Pods, result.Available, result)
	})
}

// rollOut plays the part of the set's operator, whose whole job is the call of Reconcile. The rest
// stands in for Kubernetes and for the passing of time.
func (d demo) rollOut(ctx context.Context, set *appsv1.StatefulSet, report func(workload.Result)) error {
	for range 50 {
		if err := workloadtest.Sync(ctx, d.cluster.Client(), set); err != nil {
			return err
		}
		if err := d.cluster.Kubelet().Settle(ctx); err != nil {
			return err
		}
		result, err := d.roller.Reconcile(ctx, set, workload.Options{})
		if err != nil {
			return err
		}
		if report(result); result.Phase == inplace.Done {
			return nil
		}
		d.clock.Step(time.Second)
	}
	return errors.New("the rollout did not end")
}
