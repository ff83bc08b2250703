package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	strictjson "sigs.k8s.io/json"
)

type jsonObject = map[string]any

// object is a document, or an item of a List.
type object struct{ unstructured.Unstructured }

func (o *object) String() string {
	return strings.TrimSpace(cmp.Or(o.GetKind(), "an object with no kind") + " " + o.GetName())
}

// appendDocument skips an empty document and puts a List's items in its place.
func appendDocument(objects []*object, document json.RawMessage) ([]*object, error) {
	top := &object{}
	if len(document) == 0 {
		return objects, nil
	}
	if _, err := decode(document, "", &top.Object); err != nil || top.Object == nil {
		return objects, err
	}
	itemKind, isList := strings.CutSuffix(top.GetKind(), "List")
	if !isList || top.Object["items"] == nil {
		return append(objects, top), nil
	}
	var items []jsonObject
	_, err := decode(top.Object["items"], "items", &items)
	for _, item := range items {
		o := &object{unstructured.Unstructured{Object: item}}
		// The items of a PodList, as the API server sends it, have no kind of their own.
		o.SetKind(cmp.Or(o.GetKind(), itemKind))
		objects = append(objects, o)
	}
	return objects, err
}

// group is empty for Kubernetes' own workloads, whose groups have changed over time.
func (o *object) group() string {
	if group := o.GroupVersionKind().Group; !slices.Contains([]string{"apps", "batch", "extensions"}, group) {
		return group
	}
	return ""
}

// IsBuiltIn reports whether Kubernetes itself has a workload of that kind.
func IsBuiltIn(kind string) bool {
	return slices.Contains([]string{
		"Pod", "PodTemplate", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob",
	}, kind)
}

// A place is where an object keeps a pod template, and the claim templates that go with it.
type place struct{ part, template, claims string }

func (o *object) places() []place {
	usual := []place{{"", "spec.template", "spec.volumeClaimTemplates"}}
	switch kind := o.GetKind(); {
	case kind == "LeaderWorkerSet":
		const in = "spec.leaderWorkerTemplate."
		leader := in + "leaderTemplate"
		if lookup(o.Object, leader) == nil {
			leader = in + "workerTemplate"
		}
		return []place{{"leader", leader, in + "volumeClaimTemplates"}, {"worker", in + "workerTemplate", in + "volumeClaimTemplates"}}
	case lookup(o.Object, "spec.template.spec.containers") != nil:
		// Many a spec.template is not a pod's, so containers are what tells.
		return usual
	case lookup(o.Object, "spec.jobTemplate.spec.template.spec.containers") != nil, kind == "CronJob" && o.group() == "":
		return []place{{template: "spec.jobTemplate.spec.template"}}
	case o.group() != "":
		return nil
	case kind == "Pod", kind == "" && lookup(o.Object, "spec.containers") != nil:
		return []place{{}}
	case kind == "PodTemplate":
		return []place{{template: "template"}}
	case IsBuiltIn(kind):
		return usual
	}
	return nil
}

func keys(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '.' })
}

// lookup returns the value at a dotted path, or nil if there is none.
func lookup(o jsonObject, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o, keys(path)...)
	return value
}

// decode matches keys by exact case, as the API server does, and returns the paths of the fields
// that T lacks. It words a wrong type for someone who reads YAML and not Go.
func decode[T any](value any, path string, into *T) (unknown []string, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	lacking, err := strictjson.UnmarshalStrict(data, into, strictjson.DisallowUnknownFields)
	for _, err := range lacking {
		if field := strictjson.FieldError(nil); errors.As(err, &field) {
			unknown = append(unknown, strings.Trim(path+"."+field.FieldPath(), "."))
		}
	}
	var wrong *json.UnmarshalTypeError
	if !errors.As(err, &wrong) {
		return unknown, err
	}
	expected := cmp.Or(map[reflect.Kind]string{
		reflect.Struct: "a mapping", reflect.Map: "a mapping", reflect.Slice: "a list",
		reflect.String: "a string (put it in quotes)", reflect.Bool: "true or false",
	}[wrong.Type.Kind()], "a number of type "+wrong.Type.Kind().String())
	if path = strings.Trim(path+"."+wrong.Field, "."); path != "" {
		path += ": "
	}
	return nil, fmt.Errorf("%sexpected %s, found %s", path, expected, wrong.Value)
}
