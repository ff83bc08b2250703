package fake

import (
	"errors"
	"maps"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// document is a decoded JSON object. It holds the fields that the Go types lack.
type document map[string]any

func parseDocument(data []byte) (document, error) {
	var doc map[string]any
	if err := utiljson.Unmarshal(data, &doc); err != nil {
		return nil, err
	}
	if doc == nil {
		return nil, errors.New("null is not an object")
	}
	return doc, nil
}

// plain is the form for nesting in another document: apimachinery knows no named map types.
func (d document) plain() map[string]any { return d }

func (d document) child(key string) document {
	child, _ := d[key].(map[string]any)
	return child
}

func (d document) children(key string) []document {
	items, _ := d[key].([]any)
	docs := make([]document, len(items))
	for i, item := range items {
		docs[i], _ = item.(map[string]any)
	}
	return docs
}

func (d document) deepCopy() document { return runtime.DeepCopyJSON(d) }

// with returns a shallow copy in which key has the value, or is absent for nil.
func (d document) with(key string, value any) document {
	out := make(document, len(d)+1)
	maps.Copy(out, d)
	if out[key] = value; value == nil {
		delete(out, key)
	}
	return out
}

// same is quick for parts that two states of an object share.
func same(a, b document) bool {
	return (len(a) == 0 && len(b) == 0) || reflect.DeepEqual(a.plain(), b.plain())
}

func decode[T any](doc document) (*T, error) {
	value := new(T)
	return value, runtime.DefaultUnstructuredConverter.FromUnstructured(doc, value)
}

// encode spells value as the API server would, and adds the fields of source that T lacks.
func encode[T any](value *T, source document) (document, error) {
	doc, err := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
	if err != nil {
		return nil, err
	}
	copyUnknown(doc, source, reflect.TypeFor[T]())
	return doc, nil
}

func copyUnknown(to, from document, t reflect.Type) {
	known := podStructs()[t]
	if known == nil || to == nil {
		return
	}
	for name, value := range from {
		fieldType, isKnown := known[name]
		if !isKnown {
			if value != nil {
				to[name] = value
			}
			continue
		}
		switch value := value.(type) {
		case map[string]any:
			copyUnknown(to.child(name), value, fieldType)
		case []any:
			sources := from.children(name)
			for i, item := range to.children(name) {
				copyUnknown(item, counterpart(item, i, sources), fieldType)
			}
		}
	}
}

// counterpart finds a list item by its name if it has moved, as when a hook injects a container.
func counterpart(item document, index int, sources []document) document {
	name, _ := item["name"].(string)
	named := func(d document) bool { other, _ := d["name"].(string); return other == name }
	if index < len(sources) && named(sources[index]) {
		return sources[index]
	}
	for _, source := range sources {
		if name != "" && named(source) {
			return source
		}
	}
	return nil
}

// structFields maps JSON names to types, with pointers and slices stripped.
type structFields map[string]reflect.Type

// podStructs describes every struct inside a pod, in whichever k8s.io/api the program is built with.
var podStructs = sync.OnceValue(func() map[reflect.Type]structFields {
	all := map[reflect.Type]structFields{}
	for _, t := range podSections() {
		describe(t, all)
	}
	return all
})

func describe(t reflect.Type, all map[reflect.Type]structFields) {
	if t.Kind() != reflect.Struct || all[t] != nil {
		return
	}
	known := structFields{}
	all[t] = known
	for i := range t.NumField() {
		f := t.Field(i)
		inner := f.Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name != "":
			describe(inner, all)
			known[name] = inner
		case f.Anonymous:
			describe(inner, all)
			maps.Copy(known, all[inner])
		}
	}
}
