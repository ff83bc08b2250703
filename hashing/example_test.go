package hashing_test

import (
	"fmt"

	"github.com/podupdate/podupdate/hashing"
)

func Example() {
	old, _ := hashing.TemplateJSON([]byte(`{"spec":{"containers":[{"name":"db","image":"postgres:16"}]}}`))
	// A new image, a default written out, and an argument.
	changed, _ := hashing.TemplateJSON([]byte(`{"spec":{"dnsPolicy":"ClusterFirst",
		"containers":[{"name":"db","image":"postgres:17","args":["-v"]}]}}`))
	fmt.Println(old.Diff(changed))
	// Output: [spec.containers[db].args] <nil>
}
