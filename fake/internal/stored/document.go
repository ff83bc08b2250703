// Package stored holds an API object as a server does: as JSON, so that fields which the Go types
// lack survive, with a typed view beside it.
package stored

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Document is a decoded JSON object. It holds the fields that the Go types lack.
type Document map[string]any

// Parse reads a JSON object.
func Parse(data []byte) (Document, error) {
	var doc map[string]any
	if err := utiljson.Unmarshal(data, &doc); err != nil {
		return nil, err
	}
	if doc == nil {
		return nil, errors.New("null is not an object")
	}
	return doc, nil
}

// Plain is the form for nesting in another document: apimachinery knows no named map types.
func (d Document) Plain() map[string]any { return d }

// Child returns the object under key, or nil.
func (d Document) Child(key string) Document {
	child, _ := d[key].(map[string]any)
	return child
}

// Children returns the items of the list under key.
func (d Document) Children(key string) []Document {
	items, _ := d[key].([]any)
	docs := make([]Document, len(items))
	for i, item := range items {
		docs[i], _ = item.(map[string]any)
	}
	return docs
}

// DeepCopy shares nothing with d.
func (d Document) DeepCopy() Document { return runtime.DeepCopyJSON(d) }

// With returns a shallow copy in which key has the value, or is absent for nil.
func (d Document) With(key string, value any) Document {
	out := make(Document, len(d)+1)
	maps.Copy(out, d)
	if out[key] = value; value == nil {
		delete(out, key)
	}
	return out
}

// Same compares two documents. It is quick for parts that two states of an object share.
func Same(a, b Document) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer() || maps.EqualFunc(a, b, sameValue)
}

func sameValue(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && Same(a, b)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameValue)
	}
	return a == b
}

// Decode drops the fields that T lacks.
func Decode[T any](doc Document) (*T, error) {
	value := new(T)
	return value, runtime.DefaultUnstructuredConverter.FromUnstructured(doc, value)
}

// Encode spells value as the API server would, and adds the fields of source that T lacks.
func Encode[T any](value *T, source Document) (Document, error) {
	doc, err := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
	if err != nil {
		return nil, err
	}
	copyUnknown(doc, source, reflect.TypeFor[T]())
	return doc, nil
}

func copyUnknown(to, from Document, t reflect.Type) {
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
			copyUnknown(to.Child(name), value, fieldType)
		case []any:
			sources := from.Children(name)
			for i, item := range to.Children(name) {
				copyUnknown(item, counterpart(item, i, sources), fieldType)
			}
		}
	}
}

// counterpart finds a list item by its name if it has moved, as when a hook injects a container.
func counterpart(item Document, index int, sources []Document) Document {
	name, _ := item["name"].(string)
	named := func(d Document) bool { other, _ := d["name"].(string); return other == name }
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
	for _, t := range []reflect.Type{reflect.TypeFor[corev1.PodSpec](), reflect.TypeFor[corev1.PodStatus]()} {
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

// UnknownFields returns, by path, the values in a pod spec that the Go types lack.
func UnknownFields(spec Document) Document {
	found := Document{}
	collectUnknown(found, "", spec, reflect.TypeFor[corev1.PodSpec]())
	return found
}

func collectUnknown(found Document, path string, doc Document, t reflect.Type) {
	known := podStructs()[t]
	if known == nil {
		return
	}
	for name, value := range doc {
		fieldType, isKnown := known[name]
		if !isKnown {
			found[path+name] = value
			continue
		}
		if child := doc.Child(name); child != nil {
			collectUnknown(found, path+name+".", child, fieldType)
		}
		for i, item := range doc.Children(name) {
			collectUnknown(found, path+name+"."+strconv.Itoa(i)+".", item, fieldType)
		}
	}
}
