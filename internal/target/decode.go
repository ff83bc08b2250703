package target

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/quantity"
)

// decodeWhole is the one pass that nearly every input needs. It reports whether data is valid and
// within the limits, and the Go types hold all of it. It gives up on anything else without saying
// why: Kubernetes' own decoder then has the last word. That one is not used here because it would
// be three quarters of the cost of a target, and cannot be told to keep away from absurd quantities.
func decodeWhole[T patchedTemplate | revisionData[patchedTemplate]](data []byte, into *T) bool {
	if canon.CheckJSON(data) != nil || !json.Valid(data) {
		return false
	}
	d := decoder{data: data}
	return d.value(reflect.ValueOf(into).Elem(), layouts()[reflect.TypeFor[T]()])
}

// A layout is what decoding needs to know of a type, or of the type that it points to.
type layout struct {
	unmarshals bool
	// elem is for a slice or a map, and fields for a struct.
	elem   *layout
	fields map[string]field
}

type field struct {
	*layout
	index []int
	// ordinal counts the struct's fields, those of inlined structs included.
	ordinal int
}

type layoutTable map[reflect.Type]*layout

var layouts = sync.OnceValue(func() layoutTable {
	table := layoutTable{}
	table.add(reflect.TypeFor[revisionData[patchedTemplate]]())
	return table
})

func (table layoutTable) add(typ reflect.Type) *layout {
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	if table[typ] != nil {
		return table[typ]
	}
	l := &layout{unmarshals: reflect.PointerTo(typ).Implements(reflect.TypeFor[json.Unmarshaler]()), fields: map[string]field{}}
	table[typ] = l
	switch kind := typ.Kind(); {
	case l.unmarshals:
	case kind == reflect.Slice, kind == reflect.Map:
		l.elem = table.add(typ.Elem())
	case kind == reflect.Struct:
		table.addFields(l, typ, nil)
	}
	return l
}

func (table layoutTable) addFields(l *layout, typ reflect.Type, outer []int) {
	for i := range typ.NumField() {
		f, index := typ.Field(i), append(slices.Clone(outer), i)
		switch name := newer.JSONName(f); {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			table.addFields(l, f.Type, index)
		case name != "" && name != "-":
			l.fields[name] = field{table.add(f.Type), index, len(l.fields)}
		}
	}
}

// A decoder reads JSON that is known to be valid. Each method reports whether it could.
type decoder struct {
	data []byte
	at   int
}

func (d *decoder) value(v reflect.Value, l *layout) bool {
	first := d.peek()
	if first == 'n' {
		d.at += len("null")
		return true
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch kind := v.Kind(); {
	case first == '[':
		return kind == reflect.Slice && !l.unmarshals && d.list(v, l.elem)
	case first == '{' && kind == reflect.Map:
		return !l.unmarshals && d.entries(v, l.elem)
	case first == '{':
		return kind == reflect.Struct && !l.unmarshals && d.object(v, l)
	case l.unmarshals:
		token := d.token()
		return !quantity.Risky(bytes.Trim(token, `"`)) && v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(token) == nil
	case kind == reflect.String:
		return first == '"' && d.text(v)
	case kind == reflect.Bool:
		v.SetBool(string(d.token()) == "true")
		return first == 't' || first == 'f'
	case kind == reflect.Int32, kind == reflect.Int64:
		n, err := strconv.ParseInt(string(d.token()), 10, v.Type().Bits())
		v.SetInt(n)
		return err == nil
	}
	return false
}

func (d *decoder) object(v reflect.Value, l *layout) bool {
	var seen uint64
	for d.at++; d.more(); {
		key := d.token()
		f, known := l.fields[string(key[1:len(key)-1])]
		bit := uint64(1) << f.ordinal
		if !known || bit == 0 || seen&bit != 0 || !d.value(v.FieldByIndex(f.index), f.layout) {
			return false
		}
		seen |= bit
	}
	return true
}

func (d *decoder) entries(v reflect.Value, elem *layout) bool {
	v.Set(reflect.MakeMap(v.Type()))
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for d.at++; d.more(); value.SetZero() {
		if key.Kind() != reflect.String || !d.text(key) || !d.value(value, elem) {
			return false
		}
		before := v.Len()
		if v.SetMapIndex(key, value); v.Len() == before {
			return false
		}
	}
	return true
}

func (d *decoder) list(v reflect.Value, elem *layout) bool {
	for d.at++; d.more(); {
		n := v.Len()
		v.Grow(1)
		if v.SetLen(n + 1); !d.value(v.Index(n), elem) {
			return false
		}
	}
	if v.IsNil() {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	}
	return true
}

func (d *decoder) text(v reflect.Value) bool {
	token := d.token()
	if bytes.IndexByte(token, '\\') >= 0 || !utf8.Valid(token) {
		return json.Unmarshal(token, v.Addr().Interface()) == nil
	}
	v.SetString(string(token[1 : len(token)-1]))
	return true
}

// peek skips spaces, commas and colons, and returns the byte after them.
func (d *decoder) peek() byte {
	for ; ; d.at++ {
		if c := d.data[d.at]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
}

// more reports whether the open list or object goes on, and otherwise closes it.
func (d *decoder) more() bool {
	if c := d.peek(); c != ']' && c != '}' {
		return true
	}
	d.at++
	return false
}

// token takes the string, number or literal that [decoder.peek] has found.
func (d *decoder) token() []byte {
	start := d.at
	if d.data[start] == '"' {
		d.at = canon.EndOfString(d.data, start)
	} else if n := bytes.IndexAny(d.data[start:], ",]} \t\r\n"); n >= 0 {
		d.at += n
	} else {
		d.at = len(d.data)
	}
	return d.data[start:d.at]
}
