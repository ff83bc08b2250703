package manifest

import (
	"bytes"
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

// checkQuantities names a bad quantity in the template at path or in the claim templates, which
// the decoder's own error does not. It leaves a wrong type to the decoder.
func checkQuantities(object json.RawMessage, path []string) error {
	for _, path := range [][]string{append(path, "spec"), {"spec", "volumeClaimTemplates"}} {
		var tree any
		decoder := json.NewDecoder(bytes.NewReader(lookup(object, path...)))
		decoder.UseNumber()
		_ = decoder.Decode(&tree)
		if err := walkQuantities(tree, path); err != nil {
			return err
		}
	}
	return nil
}

func walkQuantities(tree any, path []string) error {
	last := len(path) - 1
	switch v := tree.(type) {
	case []any:
		for i, item := range v {
			if err := walkQuantities(item, append(path[:last:last], fmt.Sprintf("%s[%d]", path[last], i))); err != nil {
				return err
			}
		}
	case jsonObject:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			path := append(path, key)
			if isQuantity(path[last], key) {
				if text, _ := json.Marshal(v[key]); hugeExponent.Match(text) || new(resource.Quantity).UnmarshalJSON(text) != nil {
					return fmt.Errorf("%s: expected a quantity such as 250m or 1Gi, found %.40s", strings.Join(path, "."), text)
				}
			} else if err := walkQuantities(v[key], path); err != nil {
				return err
			}
		}
	}
	return nil
}

func isQuantity(parent, key string) bool {
	return parent == "requests" || parent == "limits" || parent == "overhead" ||
		parent == "emptyDir" && key == "sizeLimit" || parent == "resourceFieldRef" && key == "divisor"
}
