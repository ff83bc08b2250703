package edits

import (
	"encoding/json"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// isLeaf reports whether JSON spells the type as one value.
func isLeaf(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return false
	case reflect.Struct:
		return t.NumField() == 0 || t == reflect.TypeFor[metav1.ObjectMeta]() || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]())
	default:
		return true
	}
}

func show(v reflect.Value) string {
	text, err := json.Marshal(v.Addr().Interface())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// fill gives v a value that is plausible for its type and name more often than not.
func (g *Generator) fill(v reflect.Value, name string, depth int) {
	switch target := v.Addr().Interface().(type) {
	case *resource.Quantity:
		*target = resource.MustParse(g.quantity(name))
		return
	case *intstr.IntOrString:
		*target = pick(g, intstr.FromInt32(8080), intstr.FromString("http"))
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(g.text(v.Type(), name))
	case reflect.Bool:
		v.SetBool(!v.Bool())
	case reflect.Int32, reflect.Int64:
		v.SetInt(pick[int64](g, -1, 0, 1, 3, 10, 30, 60, 300, 420, 3600, 7200, 100000))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		g.fill(v.Elem(), name, depth)
	case reflect.Slice:
		g.changeList(v, name)
	case reflect.Map:
		g.changeMap(v, name)
	case reflect.Struct:
		if !isLeaf(v.Type()) {
			g.fillStruct(v, depth)
		}
	default:
	}
}

// fillStruct sets most fields of a small struct and a few of a large one.
func (g *Generator) fillStruct(v reflect.Value, depth int) {
	for i := range v.NumField() {
		name := jsonName(v.Type().Field(i))
		essential := name == "name" || name == "image" && v.Field(i).Kind() == reflect.String
		if essential || (depth < 4 && g.rand.IntN(v.NumField()) < 3) {
			g.fill(v.Field(i), name, depth+1)
		}
	}
}

func (g *Generator) quantity(name string) string {
	if name == string(corev1.ResourceCPU) {
		return pick(g, "0", "1m", "10m", "50m", "100m", "0.1", "100001u", "200m", "500m", "1", "1000m", "-1")
	}
	return pick(g, "0", "1", "8Mi", "16Mi", "32Mi", "33554432", "48Mi", "64Mi", "128Mi", "1Gi")
}

func (g *Generator) text(t reflect.Type, name string) string {
	if g.oneIn(12) {
		return pick(g, "", "not valid!", " padded ")
	}
	switch t {
	case reflect.TypeFor[corev1.ResourceName]():
		return pick(g, "cpu", "cpu", "cpu", "cpu", "memory", "memory", "memory", "memory", "ephemeral-storage", "example.test/widget")
	case reflect.TypeFor[corev1.TolerationOperator]():
		return pick(g, "Exists", "Equal")
	case reflect.TypeFor[corev1.NodeSelectorOperator]():
		return pick(g, "In", "In", "NotIn", "Exists", "DoesNotExist", "Gt")
	case reflect.TypeFor[corev1.ResourceResizeRestartPolicy]():
		return pick(g, "NotRequired", "RestartContainer")
	case reflect.TypeFor[corev1.ContainerRestartPolicy]():
		return "Always"
	}
	switch name {
	case "image":
		return pick(g, "example.test/app:v1", "example.test/app:v2", "example.test/app:v3", "nginx", "nginx:latest", "nginx:1.27", "UPPER:case")
	case "effect":
		return pick(g, "NoSchedule", "PreferNoSchedule", "NoExecute", "NoExecute")
	case "imagePullPolicy":
		return pick(g, "Always", "IfNotPresent", "Never")
	case "restartPolicy":
		return pick(g, "Always", "OnFailure", "Never")
	case "dnsPolicy":
		return pick(g, "ClusterFirst", "Default")
	case "protocol":
		return pick(g, "TCP", "UDP")
	case "procMount":
		return pick(g, "Default", "Unmasked")
	case "preemptionPolicy":
		return pick(g, "PreemptLowerPriority", "Never")
	case "terminationMessagePolicy":
		return pick(g, "File", "FallbackToLogsOnError")
	case "key":
		return pick(g, "zone", "disk", "dedicated", "metadata.name", corev1.TaintNodeNotReady)
	}
	return pick(g, "alpha", "beta", "default", "7")
}
