package canon

import (
	"fmt"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

const (
	// MaxBytes is the most that an API server accepts in one request.
	MaxBytes = 3 << 20
	// MaxItems bounds the items of all of a template's lists together. An item of three bytes can
	// take thousands once it is decoded, so MaxBytes alone does not bound the memory.
	MaxItems = 20_000
)

// These read as the end of a sentence about the input.
func tooManyBytes(n int) error { return fmt.Errorf("has %d bytes; the limit is %d", n, MaxBytes) }
func tooManyItems() error      { return fmt.Errorf("has too many list items; the limit is %d", MaxItems) }

// CheckJSON enforces both limits without decoding anything. Its error lacks a subject.
func CheckJSON(data []byte) error {
	if len(data) > MaxBytes {
		return tooManyBytes(len(data))
	}
	// Each item takes at least a byte and a comma or bracket.
	if len(data) > 2*MaxItems && itemsInJSON(data) > MaxItems {
		return tooManyItems()
	}
	return nil
}

// itemsInJSON stops counting past the limit. Whether data is valid is for the decoder to say.
func itemsInJSON(data []byte) (items int) {
	var open []byte
	itemDue := false
	for i := 0; i < len(data) && items <= MaxItems; i++ {
		c := data[i]
		if c <= ' ' {
			continue
		}
		if itemDue && c != ']' {
			items++
		}
		switch c {
		case '[', '{':
			open = append(open, c)
		case ']', '}':
			open = open[:max(len(open)-1, 0)]
		case '"':
			i = endOfString(data, i) - 1
		}
		itemDue = c == '[' || c == ',' && len(open) > 0 && open[len(open)-1] == '['
	}
	return items
}

// endOfString returns the index after the JSON string whose opening quote is at start.
func endOfString(data []byte, start int) int {
	for i := start + 1; i < len(data); i++ {
		switch data[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return len(data)
}

// CheckItems enforces [MaxItems] on a typed template.
func CheckItems(template *corev1.PodTemplateSpec) error {
	if templateLists().count(reflect.ValueOf(template), 0) > MaxItems {
		return fmt.Errorf("the template %w", tooManyItems())
	}
	return nil
}

// A lists leads from a type to the lists inside it, so that counting passes over everything else.
// It is nil for a type that has none.
type lists struct {
	// elem is for a pointer or a slice, and fields for a struct.
	elem   *lists
	fields []listField
}

type listField struct {
	index int
	*lists
}

var templateLists = sync.OnceValue(func() *lists { return listsOf(reflect.TypeFor[*corev1.PodTemplateSpec]()) })

// listsOf passes over maps, because none in a template holds a list.
func listsOf(typ reflect.Type) *lists {
	var l lists
	switch typ.Kind() {
	case reflect.Slice:
		if typ.Elem().Kind() != reflect.Uint8 {
			return &lists{elem: listsOf(typ.Elem())}
		}
	case reflect.Pointer:
		l.elem = listsOf(typ.Elem())
	case reflect.Struct:
		for i := range typ.NumField() {
			if !typ.Field(i).IsExported() {
				continue
			}
			if inner := listsOf(typ.Field(i).Type); inner != nil {
				l.fields = append(l.fields, listField{i, inner})
			}
		}
	}
	if l.elem == nil && l.fields == nil {
		return nil
	}
	return &l
}

// count adds the items in v to those counted so far, and stops past the limit.
func (l *lists) count(v reflect.Value, items int) int {
	switch v.Kind() {
	case reflect.Pointer:
		return l.elem.count(v.Elem(), items)
	case reflect.Struct:
		for _, field := range l.fields {
			items = field.count(v.Field(field.index), items)
		}
	case reflect.Slice:
		items += v.Len()
		for i := 0; l.elem != nil && i < v.Len() && items <= MaxItems; i++ {
			items = l.elem.count(v.Index(i), items)
		}
	}
	return items
}
