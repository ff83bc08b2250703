// Package canon brings a pod template to one spelling of its meaning, from which fingerprints are
// made. Pods and callers store those, so the rules of a released algorithm never change: rules.go
// has algorithm 1, and order.go and podlevel.go what algorithm 2 adds.
package canon

import (
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/podupdate/podupdate/internal/digest"
)

// The algorithms.
const (
	// Ordered takes every list in the order that it is written in.
	Ordered = 1
	// Unordered ignores the order of a list where Kubernetes does.
	Unordered = 2
)

// A Template has the fields of a pod template that cannot change in place. Nothing changes it once
// it is made, so the templates derived from it share its parts.
type Template struct {
	// Fields has all but the containers, by path, such as "spec.volumes".
	Fields                     Fields
	InitContainers, Containers []ContainerFields
}

// A ContainerFields is one container's part of a [Template], by field name.
type ContainerFields struct {
	Name   string
	Fields Fields
}

// Fields holds decoded JSON.
type Fields map[string]any

// Digests returns the digest of each field.
func (f Fields) Digests() map[string]string {
	digests := make(map[string]string, len(f))
	var text []byte
	for name, value := range f {
		text = appendTree(text[:0], value)
		digests[name] = digest.Bytes(text)
	}
	return digests
}

// Of spells a typed template by algorithm 1.
func Of(template *corev1.PodTemplateSpec) (*Template, error) {
	if template == nil {
		return nil, errors.New("the template is nil")
	}
	if err := CheckItems(template); err != nil {
		return nil, err
	}
	tree, err := treeOf(reflect.ValueOf(template))
	if err != nil {
		return nil, err
	}
	return ofTree(tree)
}

// OfJSON spells a template in JSON by algorithm 1. It enforces the limits that make decoding safe.
func OfJSON(template []byte) (*Template, error) {
	if err := CheckJSON(template); err != nil {
		return nil, fmt.Errorf("the template %w", err)
	}
	var tree any
	repeats, err := kjson.UnmarshalStrict(template, &tree, kjson.DisallowDuplicateFields)
	if err = errors.Join(err, errors.Join(repeats...)); err != nil {
		return nil, fmt.Errorf("the template is not valid JSON: %w", err)
	}
	return ofTree(tree)
}

func ofTree(tree any) (*Template, error) {
	template, ok := tree.(object)
	if !ok {
		return nil, errors.New("the template is not a JSON object")
	}
	if err := normalize("", template, 0); err != nil {
		return nil, err
	}
	spec, metadata := child(template, "spec"), child(template, "metadata")
	dropInPlace(metadata, spec)

	t := &Template{Fields: template, InitContainers: takeContainers(spec, "initContainers"), Containers: takeContainers(spec, "containers")}
	without(template, "spec", "metadata", "$patch")
	for name, value := range metadata {
		t.Fields["metadata."+name] = value
	}
	for name, value := range spec {
		t.Fields["spec."+name] = value
	}
	return t, nil
}

func takeContainers(spec object, list string) (containers []ContainerFields) {
	for _, c := range children(spec, list) {
		containers = append(containers, ContainerFields{Name: text(c, "name"), Fields: c})
		delete(c, "name")
	}
	delete(spec, list)
	return containers
}
