package manifest_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/podupdate/podupdate/examples/internal/manifest"
)

func Example() {
	workload, err := manifest.Read(strings.NewReader(`
kind: Service
metadata: {name: web}
---
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers: [{name: app, image: "app:1", futureField: true}]
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(workload.Kind, workload.Name)
	fmt.Println(string(workload.Template))
	// Output:
	// Deployment web
	// {"metadata":{},"spec":{"containers":[{"futureField":true,"image":"app:1","name":"app"}]}}
}
