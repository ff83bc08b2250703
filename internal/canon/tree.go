package canon

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	kjson "sigs.k8s.io/json"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/newer"
)

// Typed and raw templates meet as decoded JSON, so that one set of rules serves both.
type (
	object = map[string]any
	array  = []any
)

// treeOf returns the JSON tree of v without its zero fields. Marshalling would not do: which
// zero fields it writes depends on the version of k8s.io/api.
func treeOf(v reflect.Value) (any, error) {
	switch v.Kind() {
	case reflect.Pointer:
		return treeOf(v.Elem())
	case reflect.Struct:
		if m, ok := v.Interface().(json.Marshaler); ok {
			return treeOfMarshaler(m)
		}
		fields := object{}
		return fields, addFields(fields, v)
	case reflect.Slice:
		items := make(array, v.Len())
		for i := range items {
			item, err := treeOf(v.Index(i))
			if err != nil {
				return nil, err
			}
			items[i] = item
		}
		return items, nil
	case reflect.Map:
		entries := make(object, v.Len())
		for it := v.MapRange(); it.Next(); {
			value, err := treeOf(it.Value())
			if err != nil {
				return nil, err
			}
			entries[it.Key().String()] = value
		}
		return entries, nil
	case reflect.String:
		return v.String(), nil
	case reflect.Bool:
		return v.Bool(), nil
	case reflect.Int32, reflect.Int64:
		return v.Int(), nil
	default:
		return treeOfMarshaler(v.Interface())
	}
}

func addFields(fields object, v reflect.Value) (err error) {
	for i := 0; i < v.NumField() && err == nil; i++ {
		if v.Field(i).IsZero() {
			continue
		}
		if name := newer.JSONName(v.Type().Field(i)); name != "" {
			fields[name], err = treeOf(v.Field(i))
		} else {
			err = addFields(fields, v.Field(i))
		}
	}
	return err
}

func treeOfMarshaler(value any) (tree any, err error) {
	data, err := json.Marshal(value)
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(data, &tree)
	}
	return tree, err
}

// appendTree spells a tree for hashing. JSON would not do: Go's escapes have changed before.
func appendTree(b []byte, tree any) []byte {
	switch v := tree.(type) {
	case object:
		b = append(b, '{')
		for _, name := range slices.Sorted(maps.Keys(v)) {
			b = appendTree(digest.AppendString(b, name), v[name])
		}
		return append(b, '}')
	case array:
		b = append(b, '[')
		for _, item := range v {
			b = appendTree(b, item)
		}
		return append(b, ']')
	case string:
		return digest.AppendString(b, v)
	default:
		return fmt.Appendf(b, "(%v)", v)
	}
}

// child returns the object under name, or nil.
func child(o object, name string) object {
	c, _ := o[name].(object)
	return c
}

// children returns the objects in the array under name.
func children(o object, name string) []object {
	items, _ := o[name].(array)
	objects := make([]object, 0, len(items))
	for _, item := range items {
		if c, ok := item.(object); ok {
			objects = append(objects, c)
		}
	}
	return objects
}

// without removes names from o and reports whether that leaves it empty.
func without(o object, names ...string) (empty bool) {
	for _, name := range names {
		delete(o, name)
	}
	return len(o) == 0
}
