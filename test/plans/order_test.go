package plans

import (
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"sort"
	"strings"
)

// sortLists sorts each list in v whose order means nothing. name is that of the field that holds v.
func sortLists(v reflect.Value, name string) {
	switch v.Kind() {
	case reflect.Pointer:
		sortLists(v.Elem(), name)
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				sortLists(v.Field(i), field.Name)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			sortLists(v.Index(i), name)
		}
		if strings.HasSuffix(name, "IgnoredDuringExecution") || slices.Contains(strings.Fields(`Volumes VolumeMounts VolumeDevices Items
			Ports Add Drop SupplementalGroups Sysctls ReadinessGates SchedulingGates TopologySpreadConstraints NodeSelectorTerms
			MatchExpressions MatchFields Values Namespaces MatchLabelKeys MismatchLabelKeys`), name) {
			sort.SliceStable(v.Interface(), func(i, j int) bool { return sortKey(v.Index(i)) < sortKey(v.Index(j)) })
		}
	}
}

// sortKey leaves items for one path in their order, since the last one wins.
func sortKey(item reflect.Value) string {
	for _, name := range []string{"MountPath", "DevicePath", "Path"} {
		if item.Kind() == reflect.Struct {
			if field := item.FieldByName(name); field.Kind() == reflect.String {
				return path.Clean("/" + field.String())
			}
		}
	}
	text, _ := json.Marshal(item.Interface())
	return string(text)
}
