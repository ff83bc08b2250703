package target

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A key spells values so that no two of one type that differ are spelled alike. It goes by
// reflection, so it covers whichever fields a template and the options have. Marshalling would be
// slower, and it writes to a quantity, which may be in an informer's cache.
type key struct {
	text []byte
	// amount is scratch space, which saves an allocation for each quantity.
	amount resource.Quantity
}

func (k *key) add(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		k.addString(v.String())
	case reflect.Pointer:
		if k.addBool(v.IsNil()); !v.IsNil() {
			k.add(v.Elem())
		}
	case reflect.Struct:
		k.addStruct(v)
	case reflect.Slice:
		k.addBool(v.IsNil())
		k.addList(v)
	case reflect.Array:
		k.addList(v)
	case reflect.Map:
		k.addBool(v.IsNil())
		if k.addNumber(uint64(v.Len())); v.Len() > 0 {
			k.addEntries(v)
		}
	case reflect.Bool:
		k.addBool(v.Bool())
	case reflect.Func, reflect.Interface, reflect.Chan:
		// See [Target.withOptions].
		k.addBool(v.IsNil())
	default:
		switch {
		case v.CanInt():
			k.addNumber(uint64(v.Int()))
		case v.CanUint():
			k.addNumber(v.Uint())
		case v.CanFloat():
			k.addNumber(math.Float64bits(v.Float()))
		default:
			k.addString(fmt.Sprint(v))
		}
	}
}

func (k *key) addStruct(v reflect.Value) {
	if v.Type() == reflect.TypeFor[time.Time]() && v.CanInterface() {
		// A time points to its zone, which is filled in on first use.
		at := v.Interface().(time.Time)
		k.addNumber(uint64(at.Unix()))
		k.addNumber(uint64(at.Nanosecond()))
		return
	}
	for i := range v.NumField() {
		k.add(v.Field(i))
	}
}

func (k *key) addList(v reflect.Value) {
	k.addNumber(uint64(v.Len()))
	if v.Kind() == reflect.Slice && v.Len() > 0 && v.Index(0).Kind() == reflect.Uint8 {
		k.text = append(k.text, v.Bytes()...)
		return
	}
	for i := 0; i < v.Len() && !k.isFull(); i++ {
		k.add(v.Index(i))
	}
}

func (k *key) addEntries(v reflect.Value) {
	if v.CanInterface() {
		// Reflection is slow over maps, and these two are all that a template has.
		switch m := v.Interface().(type) {
		case map[string]string:
			addSorted(k, m, k.addString)
			return
		case corev1.ResourceList:
			addSorted(k, m, func(amount resource.Quantity) {
				k.amount = amount
				k.add(reflect.ValueOf(&k.amount))
			})
			return
		}
	}
	entries := make([]string, 0, v.Len())
	for it, start := v.MapRange(), len(k.text); it.Next(); k.text = k.text[:start] {
		k.add(it.Key())
		k.add(it.Value())
		entries = append(entries, string(k.text[start:]))
	}
	slices.Sort(entries)
	k.addString(strings.Join(entries, ""))
}

func addSorted[K ~string, V string | resource.Quantity](k *key, m map[K]V, addValue func(V)) {
	names := make([]K, 0, 16)
	for name := range m {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		k.addString(string(name))
		addValue(m[name])
	}
}

func (k *key) addString(s string) {
	k.addNumber(uint64(len(s)))
	k.text = append(k.text, s...)
}

func (k *key) addNumber(n uint64) { k.text = binary.AppendUvarint(k.text, n) }

func (k *key) addBool(b bool) {
	if b {
		k.text = append(k.text, 1)
	} else {
		k.text = append(k.text, 0)
	}
}
