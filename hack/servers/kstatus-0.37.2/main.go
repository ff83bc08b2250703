// Kstatus reads objects in JSON, and prints for each what kstatus makes of it, such as Current. It is a module
// of its own so that the library does not depend on kstatus.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

func main() {
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var object unstructured.Unstructured
		if err := input.Decode(&object); err != nil {
			log.Fatal(err)
		}
		result, err := status.Compute(&object)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Status)
	}
}
