package hashing

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/canon"
)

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

// Template returns the fingerprint of a typed template. It refuses more than 20,000 list items.
//
// It uses algorithm 1 in every release, so that a stored result stays valid. There the order of
// every list counts. The stamps of package inplace use algorithm 2, which ignores some.
func Template(template *corev1.PodTemplateSpec) (Fingerprint, error) {
	return fingerprint(canon.Of(template))
}

// TemplateJSON is like [Template] for a template in JSON, fields that the Go types lack included.
// It also refuses more than 3 MiB, more than 64 levels of nesting, and a repeated key.
func TemplateJSON(template []byte) (Fingerprint, error) {
	return fingerprint(canon.OfJSON(template))
}

// Diff returns the paths of the fields that differ, such as "spec.containers[db].env". It fails
// for an algorithm that this release does not have, and for two different ones.
func (f Fingerprint) Diff(other Fingerprint) ([]string, error) {
	for _, n := range [...]int{f.Algorithm, other.Algorithm} {
		if n != canon.Ordered && n != canon.Unordered {
			return nil, fmt.Errorf("fingerprint algorithm %d is unknown; this release has %d and %d", n, canon.Ordered, canon.Unordered)
		}
	}
	if f.Algorithm != other.Algorithm {
		return nil, fmt.Errorf("a fingerprint of algorithm %d cannot be compared with one of algorithm %d", f.Algorithm, other.Algorithm)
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

func fingerprint(template *canon.Template, err error) (Fingerprint, error) {
	if err != nil {
		return Fingerprint{}, err
	}
	f := Fingerprint{Algorithm: canon.Ordered, Fields: template.Fields.Digests()}
	for _, c := range template.InitContainers {
		f.InitContainers = append(f.InitContainers, ContainerFingerprint{c.Name, c.Fields.Digests()})
	}
	for _, c := range template.Containers {
		f.Containers = append(f.Containers, ContainerFingerprint{c.Name, c.Fields.Digests()})
	}
	return f, nil
}
