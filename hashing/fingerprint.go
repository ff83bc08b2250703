package hashing

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/podupdate/podupdate/internal/digest"
)

// algorithm names the rules in fingerprint_rules.go. Pods store what those rules produce, so a
// change to them needs a new number, and the old rules must stay for the pods that name them.
const algorithm = 1

// maxTemplateBytes is the most that an API server accepts in one request.
const maxTemplateBytes = 3 << 20

// A Fingerprint has a digest for each field of a pod template that cannot change in place.
//
// It does not move with known defaults, the spelling of quantities, the order of maps or the
// version of k8s.io/api. It leaves out what [StripInPlace] removes, and imagePullPolicy, whose
// default depends on the image. Its JSON form is stable and safe to store.
type Fingerprint struct {
	// Algorithm is the version of the rules that made the digests.
	Algorithm int `json:"algorithm"`
	// Fields has the digests of all but the containers, by path, such as "spec.volumes".
	Fields map[string]string `json:"fields,omitempty"`
	// InitContainers and Containers are in the template's order.
	InitContainers []ContainerFingerprint `json:"initContainers,omitempty"`
	Containers     []ContainerFingerprint `json:"containers,omitempty"`
}

// A ContainerFingerprint is one container's part of a [Fingerprint].
type ContainerFingerprint struct {
	Name string `json:"name"`
	// Fields has the digests by field name, such as "env".
	Fields map[string]string `json:"fields,omitempty"`
}

// Template returns the fingerprint of a typed template.
func Template(template *corev1.PodTemplateSpec) (Fingerprint, error) {
	if template == nil {
		return Fingerprint{}, errors.New("the template is nil")
	}
	tree, err := treeOf(reflect.ValueOf(template))
	if err != nil {
		return Fingerprint{}, err
	}
	return fingerprint(tree)
}

// TemplateJSON returns the fingerprint of a template in JSON, fields that the Go types lack
// included. It refuses more than 3 MiB, more than 64 levels of nesting, and a repeated key.
func TemplateJSON(template []byte) (Fingerprint, error) {
	if len(template) > maxTemplateBytes {
		return Fingerprint{}, fmt.Errorf("the template has %d bytes; the limit is %d", len(template), maxTemplateBytes)
	}
	var tree any
	repeats, err := kjson.UnmarshalStrict(template, &tree, kjson.DisallowDuplicateFields)
	if err = errors.Join(err, errors.Join(repeats...)); err != nil {
		return Fingerprint{}, fmt.Errorf("the template is not valid JSON: %w", err)
	}
	return fingerprint(tree)
}

// Diff returns the paths of the fields that differ, such as "spec.containers[db].env". It fails
// for a fingerprint whose algorithm this release does not have.
func (f Fingerprint) Diff(other Fingerprint) ([]string, error) {
	for _, n := range [...]int{f.Algorithm, other.Algorithm} {
		if n != algorithm {
			return nil, fmt.Errorf("fingerprint algorithm %d is unknown; this release has %d", n, algorithm)
		}
	}
	paths := diffFields("", f.Fields, other.Fields)
	paths = append(paths, diffContainers("spec.initContainers", f.InitContainers, other.InitContainers)...)
	return append(paths, diffContainers("spec.containers", f.Containers, other.Containers)...), nil
}

func diffFields(prefix string, a, b map[string]string) []string {
	var paths []string
	for name, sum := range a {
		if b[name] != sum {
			paths = append(paths, prefix+name)
		}
	}
	for name := range b {
		if _, ok := a[name]; !ok {
			paths = append(paths, prefix+name)
		}
	}
	slices.Sort(paths)
	return paths
}

func diffContainers(list string, a, b []ContainerFingerprint) []string {
	index := make(map[string]int, len(a))
	for i, c := range a {
		index[c.Name] = i
	}
	var paths []string
	last, reordered := -1, false
	for _, c := range b {
		path := list + "[" + c.Name + "]"
		i, ok := index[c.Name]
		if !ok {
			paths = append(paths, path)
			continue
		}
		delete(index, c.Name)
		last, reordered = i, reordered || i < last
		paths = append(paths, diffFields(path+".", a[i].Fields, c.Fields)...)
	}
	for _, name := range slices.Sorted(maps.Keys(index)) {
		paths = append(paths, list+"["+name+"]")
	}
	if reordered {
		paths = append(paths, list)
	}
	return paths
}

func fingerprint(tree any) (Fingerprint, error) {
	template, ok := tree.(object)
	if !ok {
		return Fingerprint{}, errors.New("the template is not a JSON object")
	}
	if err := normalize("", template, 0); err != nil {
		return Fingerprint{}, err
	}
	spec, metadata := child(template, "spec"), child(template, "metadata")
	dropInPlace(metadata, spec)

	f := Fingerprint{Algorithm: algorithm, Fields: map[string]string{}}
	f.InitContainers = takeContainers(spec, "initContainers")
	f.Containers = takeContainers(spec, "containers")
	for _, name := range [...]string{"spec", "metadata", "$patch"} {
		delete(template, name)
	}
	addDigests(f.Fields, "", template)
	addDigests(f.Fields, "metadata.", metadata)
	addDigests(f.Fields, "spec.", spec)
	return f, nil
}

func takeContainers(spec object, list string) []ContainerFingerprint {
	var prints []ContainerFingerprint
	for _, c := range children(spec, list) {
		name, _ := c["name"].(string)
		delete(c, "name")
		fields := map[string]string{}
		addDigests(fields, "", c)
		prints = append(prints, ContainerFingerprint{Name: name, Fields: fields})
	}
	delete(spec, list)
	return prints
}

func addDigests(digests map[string]string, prefix string, fields object) {
	for name, value := range fields {
		digests[prefix+name] = digest.Bytes(appendTree(nil, value))
	}
}
