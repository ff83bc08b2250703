package manifest_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/podupdate/podupdate/examples/internal/manifest"
)

func Example() {
	workloads, err := manifest.Read(strings.NewReader(`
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
	fmt.Println(workloads[0])
	fmt.Println(string(workloads[0].Template))
	// Output:
	// Deployment web
	// {"metadata":{},"spec":{"containers":[{"futureField":true,"image":"app:1","name":"app"}]}}
}
