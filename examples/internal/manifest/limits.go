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

const (
	maxMiB  = 8
	maxSize = maxMiB << 20
	// maxItems is for all workloads together. The library limits each template.
	maxItems = 200_000
	maxDepth = 100
)

// hugeQuantity matches such as 1e-999999999, which the parser would expand to as many digits.
var hugeQuantity = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{2,}|\d{1000}`)

// An itemLimit counts the list items that are about to be decoded into Go types.
type itemLimit struct{ items int }

// check refuses what would take long to decode. It names a bad quantity, which the decoder does not.
func (l *itemLimit) check(tree any, path []string) error {
	if len(path) > maxDepth {
		return fmt.Errorf("the nesting is deeper than %d levels", maxDepth)
	}
	switch v := tree.(type) {
	case []any:
		if l.items += len(v); l.items > maxItems {
			return fmt.Errorf("the file's workloads have too many list items; the limit is %d", maxItems)
		}
		for i, item := range v {
			if err := l.check(item, append(path, fmt.Sprintf("[%d]", i))); err != nil {
				return err
			}
		}
	case jsonObject:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if len(path) == 0 || !isQuantity(path[len(path)-1], key) {
				if err := l.check(v[key], append(path, key)); err != nil {
					return err
				}
			} else if text, _ := json.Marshal(v[key]); hugeQuantity.Match(text) || new(resource.Quantity).UnmarshalJSON(text) != nil {
				where := strings.ReplaceAll(strings.Join(append(path, key), "."), ".[", "[")
				return fmt.Errorf("%s: expected a quantity such as 250m or 1Gi, found %.40s", where, text)
			}
		}
	}
	return nil
}

func isQuantity(parent, key string) bool {
	return slices.Contains([]string{"requests", "limits", "overhead", "capacity", "allocatedResources"}, parent) ||
		parent == "emptyDir" && key == "sizeLimit" || parent == "resourceFieldRef" && key == "divisor"
}
