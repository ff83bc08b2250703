package inplace_test

import (
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/inplace"
)

func planChange(from, to *corev1.PodTemplateSpec, cluster inplace.Cluster) inplace.Plan {
	old, fromErr := inplace.NewTarget(from, inplace.TargetOptions{})
	wanted, toErr := inplace.NewTarget(to, inplace.TargetOptions{})
	plan, err := inplace.Compare(old, wanted, cluster)
	if err = errors.Join(fromErr, toErr, err); err != nil {
		log.Fatal(err)
	}
	return plan
}

// A chart changes a checksum so that its containers read their ConfigMaps and Secrets anew.
func ExampleKeys() {
	next := databaseTemplate("db:1", "1")
	next.Annotations = map[string]string{"checksum/config": "2"}

	fmt.Println(planChange(databaseTemplate("db:1", "1"), next, inplace.Cluster{}))
	// Output:
	// InPlace, restarting db
	//   metadata.annotations[checksum/config]: added; a change to this key asks for a restart (Live, MetadataChanged)
	//   spec.containers[db]: reads its configuration anew, as checksum/config asks (Restart, SettingsChanged)
}

// From 1.36, a plain init container is resized in place only on a node that declares that it can.
func ExampleDeclaredFeatures() {
	withInit := func(cpu string) *corev1.PodTemplateSpec {
		template := databaseTemplate("db:1", "1")
		template.Spec.InitContainers = []corev1.Container{{
			Name: "restore", Image: "restore:1",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
		}}
		return template
	}
	cluster, err := inplace.ClusterOf("1.36")
	if err != nil {
		log.Fatal(err)
	}

	for _, features := range [][]string{
		inplace.DeclaredFeatures("InPlacePodVerticalScalingInitContainers"),
		inplace.DeclaredFeatures(),
	} {
		cluster.NodeFeatures = features
		fmt.Println(planChange(withInit("1"), withInit("2"), cluster).Verdict)
	}
	// Output:
	// InPlace
	// Recreate
}
