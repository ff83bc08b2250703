package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	strictjson "sigs.k8s.io/json"
)

// object is a document, or an item of a List.
type object struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	raw json.RawMessage
}

func (o *object) String() string {
	return strings.TrimSpace(cmp.Or(o.Kind, "an object with no kind") + " " + o.Metadata.Name)
}

// objectsIn skips empty documents and puts a List's items in its place.
func objectsIn(documents []json.RawMessage) ([]*object, error) {
	var objects []*object
	for i, document := range documents {
		if string(document) == "null" {
			continue
		}
		found, err := parseDocument(document)
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", i+1, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func parseDocument(document json.RawMessage) ([]*object, error) {
	top := &object{raw: document}
	if err := decode(document, "", top); err != nil {
		return nil, err
	}
	itemKind, isList := strings.CutSuffix(top.Kind, "List")
	listed := lookup(document, "items")
	if !isList || listed == nil {
		return []*object{top}, nil
	}
	var items []json.RawMessage
	if err := decode(listed, "items", &items); err != nil {
		return nil, err
	}
	objects := make([]*object, len(items))
	for i, item := range items {
		// The items of a PodList, as the API server sends it, have no kind of their own.
		objects[i] = &object{Kind: itemKind, raw: item}
		if err := decode(item, fmt.Sprintf("items[%d]", i), objects[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// templatePath says where the object keeps its pod template, and whether its kind must have one.
func (o *object) templatePath() (path []string, required bool) {
	switch o.Kind {
	case "Pod":
		return nil, true
	case "PodTemplate":
		return []string{"template"}, true
	case "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template"}, true
	case "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job":
		return []string{"spec", "template"}, true
	}
	if o.Kind == "" && lookup(o.raw, "spec", "template") == nil {
		return nil, false
	}
	return []string{"spec", "template"}, false
}

// isWorkload asks other kinds for containers, because many a spec.template is not a pod's.
func (o *object) isWorkload() bool {
	path, required := o.templatePath()
	return required || lookup(o.raw, append(path, "spec", "containers")...) != nil
}

// lookup returns the value at the path of keys, or nil if there is none.
func lookup(value json.RawMessage, path ...string) json.RawMessage {
	for _, key := range path {
		var fields map[string]json.RawMessage
		if strictjson.UnmarshalCaseSensitivePreserveInts(value, &fields) != nil {
			return nil
		}
		value = fields[key]
	}
	if string(value) == "null" {
		return nil
	}
	return value
}
