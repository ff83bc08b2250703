// Package edits makes seeded random edits to pod specs. It finds fields by reflection, so it covers
// those of whichever k8s.io/api it is built with.
package edits

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Edit describes one change.
type Edit struct {
	// Field is the entry of Fields that the change is in.
	Field string
	// Detail is the exact path and what was done there.
	Detail string
}

// Fields lists every field of PodSpec, as "spec.NAME", and of Container, as
// "containers.NAME" and "initContainers.NAME".
func Fields() []string {
	var all []string
	for _, owner := range []string{"spec", "containers", "initContainers"} {
		t := reflect.TypeFor[corev1.Container]()
		if owner == "spec" {
			t = reflect.TypeFor[corev1.PodSpec]()
		}
		for i := range t.NumField() {
			all = append(all, owner+"."+jsonName(t.Field(i)))
		}
	}
	return all
}

// Generator makes the same edits for the same seed and the same specs.
type Generator struct {
	rand *rand.Rand
	owed []string // fields not yet edited in this round
}

// New returns a generator.
func New(seed uint64) *Generator { return &Generator{rand: rand.New(rand.NewPCG(seed, 0))} }

// Apply makes one edit to spec, valid or not. Half of the edits go round all of Fields; the others
// go to the fields that can change on a live pod, where the rules are finest. An edit may leave the
// spec as it was.
func (g *Generator) Apply(spec *corev1.PodSpec) Edit {
	if g.oneIn(2) {
		return g.ApplyTo(spec, pick(g,
			"containers.image", "initContainers.image", "spec.activeDeadlineSeconds", "spec.tolerations", "spec.tolerations",
			"spec.schedulingGates", "spec.nodeSelector", "spec.affinity", "containers.resizePolicy",
			"containers.resources", "containers.resources", "containers.resources", "containers.resources", "initContainers.resources"))
	}
	if len(g.owed) == 0 {
		g.owed = Fields()
		g.rand.Shuffle(len(g.owed), reflect.Swapper(g.owed))
	}
	// A field waits for a spec that has it.
	i := slices.IndexFunc(g.owed, func(field string) bool { return ownerOf(g, spec, field).IsValid() })
	if i < 0 {
		return g.ApplyTo(spec, "spec.initContainers")
	}
	field := g.owed[i]
	g.owed = slices.Delete(g.owed, i, i+1)
	return g.ApplyTo(spec, field)
}

// ApplyTo edits one entry of Fields. If the spec has no container of that kind, it edits the list.
func (g *Generator) ApplyTo(spec *corev1.PodSpec, field string) Edit {
	list, name, _ := strings.Cut(field, ".")
	owner := ownerOf(g, spec, field)
	if !owner.IsValid() {
		return g.ApplyTo(spec, "spec."+list)
	}
	for i := range owner.NumField() {
		if jsonName(owner.Type().Field(i)) == name {
			if c, ok := owner.Addr().Interface().(*corev1.Container); ok {
				list += "[" + c.Name + "]"
			}
			return Edit{Field: field, Detail: list + "." + name + g.change(owner.Field(i), name)}
		}
	}
	return Edit{Detail: "no field " + field}
}

func ownerOf(g *Generator, spec *corev1.PodSpec, field string) reflect.Value {
	containers := spec.Containers
	switch list, _, _ := strings.Cut(field, "."); list {
	case "spec":
		return reflect.ValueOf(spec).Elem()
	case "initContainers":
		containers = spec.InitContainers
	}
	if len(containers) == 0 {
		return reflect.Value{}
	}
	return reflect.ValueOf(&containers[g.rand.IntN(len(containers))]).Elem()
}

// change edits v, or something inside it, and says what it did.
func (g *Generator) change(v reflect.Value, name string) string {
	if !v.IsZero() && g.oneIn(8) {
		v.SetZero()
		return ": cleared"
	}
	if isLeaf(v.Type()) {
		g.fill(v, name, 0)
		return " = " + show(v)
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
			if g.oneIn(4) {
				return ": set to its zero value"
			}
		}
		return g.change(v.Elem(), name)
	case reflect.Struct:
		i := g.fieldOf(v)
		inner := jsonName(v.Type().Field(i))
		return "." + inner + g.change(v.Field(i), inner)
	case reflect.Map:
		return g.changeMap(v, name)
	default:
		return g.changeList(v, name)
	}
}

// fieldOf leans towards fields that are set, so that edits reach deep into a spec.
func (g *Generator) fieldOf(v reflect.Value) int {
	order := g.rand.Perm(v.NumField())
	if i := slices.IndexFunc(order, func(i int) bool { return !v.Field(i).IsZero() }); i >= 0 && !g.oneIn(3) {
		return order[i]
	}
	return order[0]
}

func (g *Generator) changeMap(v reflect.Value, name string) string {
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	key := reflect.New(v.Type().Key()).Elem()
	g.fill(key, "key", 0)
	if g.oneIn(4) {
		v.SetMapIndex(key, reflect.Value{})
		return fmt.Sprintf("[%s]: removed", key)
	}
	if key.Type() == reflect.TypeFor[corev1.ResourceName]() {
		name = key.String()
	}
	value := reflect.New(v.Type().Elem()).Elem()
	g.fill(value, name, 0)
	v.SetMapIndex(key, value)
	return fmt.Sprintf("[%s] = %s", key, show(value))
}

func (g *Generator) changeList(v reflect.Value, name string) string {
	if v.Len() == 0 || g.oneIn(4) {
		item := reflect.New(v.Type().Elem()).Elem()
		g.fill(item, name, 0)
		v.Set(reflect.Append(v, item))
		return ": appended " + show(item)
	}
	i := g.rand.IntN(v.Len())
	switch g.rand.IntN(6) {
	case 0:
		v.Set(reflect.AppendSlice(v.Slice(0, i), v.Slice(i+1, v.Len())))
		return fmt.Sprintf("[%d]: removed", i)
	case 1:
		v.Set(reflect.Append(v, v.Index(i)))
		return fmt.Sprintf("[%d]: repeated", i)
	case 2:
		reflect.Swapper(v.Interface())(0, i)
		return fmt.Sprintf("[%d]: swapped with the first", i)
	}
	return fmt.Sprintf("[%d]", i) + g.change(v.Index(i), name)
}

func (g *Generator) oneIn(n int) bool { return g.rand.IntN(n) == 0 }

func pick[T any](g *Generator, choices ...T) T { return choices[g.rand.IntN(len(choices))] }

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}
