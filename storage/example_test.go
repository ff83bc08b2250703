package storage_test

import (
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/storage"
)

func decode[T any](text string) *T {
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		log.Fatal(err)
	}
	return object
}

func Example() {
	set := decode[appsv1.StatefulSet](`
metadata: {name: db}
spec:
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {resources: {requests: {storage: 20Gi}}}`)
	pod := decode[corev1.Pod](`
metadata: {name: db-0}
spec:
  volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]`)
	claims := decode[corev1.PersistentVolumeClaimList](`
items:
- metadata: {name: data-db-0, uid: 7c1f, resourceVersion: "41"}
  spec: {storageClassName: ssd, resources: {requests: {storage: 10Gi}}}
  status: {phase: Bound, capacity: {storage: 10Gi}}`)

	result, err := storage.CheckStatefulSet(pod, set, storage.Cluster{Claims: claims})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Action, result.Mismatches)
	fmt.Println(result.Patches[0].Name, string(result.Patches[0].Data))
	// Output:
	// PatchClaims [data: the size is to grow from 10Gi to 20Gi (SizeRaised)]
	// data-db-0 {"metadata":{"uid":"7c1f","resourceVersion":"41"},"spec":{"resources":{"requests":{"storage":"20Gi"}}}}
}

// In KubeBlocks, an annotation on a claim template sets the prefix of its claims.
func ExampleByPrefix() {
	templates := *decode[[]corev1.PersistentVolumeClaim](`
- metadata: {name: data, annotations: {apps.kubeblocks.io/pvc-name-prefix: orders-disk}}
- metadata: {name: logs}`)
	prefixes := map[string]string{}
	for _, template := range templates {
		prefixes[template.Name] = template.Annotations["apps.kubeblocks.io/pvc-name-prefix"]
	}

	workload := storage.Workload{Templates: templates, Naming: storage.ByPrefix("db", prefixes)}
	result, err := storage.Check(decode[corev1.Pod](`metadata: {name: db-2}`), workload, storage.Cluster{})
	if err != nil {
		log.Fatal(err)
	}
	for _, mismatch := range result.Mismatches {
		fmt.Println(mismatch.Claim, mismatch.Reason)
	}
	// Output:
	// orders-disk-2 VolumeMissing
	// logs-db-2 VolumeMissing
}
