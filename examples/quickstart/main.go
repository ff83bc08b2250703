// Quickstart updates a pod on an in-process cluster: it changes an image, resizes, and has a
// volume change refused. It prints each plan, each phase and the requests sent.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	cluster, err := fake.Start(fake.Options{Version: "1.34"})
	if err != nil {
		return err
	}
	defer cluster.Close()
	capabilities, err := inplace.Discover(cluster.Clientset().Discovery())
	if err != nil {
		return err
	}
	d := demo{
		cluster: cluster,
		updater: inplace.NewUpdater(podadapter.NewRuntime(cluster.Client()), inplace.Options{Cluster: capabilities}),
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
	return d.update(ctx, "Add a volume", template)
}

type demo struct {
	cluster *fake.Cluster
	updater *inplace.Updater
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

// update plays the part of a controller, and lets the kubelet catch up between reconciles.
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
