package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// hugeExponent matches quantities such as 1e-999999999, which the parser would expand to as many digits.
var hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{2,}`)

// checkQuantities names a container's bad request or limit, which the decoder's own error does not.
// It leaves a wrong type to the decoder.
func checkQuantities(template json.RawMessage, where string) error {
	for _, field := range []string{"initContainers", "containers"} {
		var containers []json.RawMessage
		_ = json.Unmarshal(lookup(template, "spec", field), &containers)
		for i, container := range containers {
			for _, side := range []string{"requests", "limits"} {
				var values map[string]json.RawMessage
				_ = json.Unmarshal(lookup(container, "resources", side), &values)
				for _, name := range slices.Sorted(maps.Keys(values)) {
					if value := values[name]; hugeExponent.Match(value) || new(resource.Quantity).UnmarshalJSON(value) != nil {
						path := fmt.Sprintf("%s.spec.%s[%d].resources.%s.%s", where, field, i, side, name)
						return fmt.Errorf("%s: expected a quantity such as 250m or 1Gi, found %.40s", strings.TrimPrefix(path, "."), value)
					}
				}
			}
		}
	}
	return nil
}
