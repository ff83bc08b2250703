package canon

import (
	"fmt"
	"maps"
	"slices"
)

// A Fingerprint has a digest for each field of a [Template]. Its JSON is stored on pods.
type Fingerprint struct {
	// Algorithm is the version of the rules that made the digests.
	Algorithm int `json:"algorithm"`
	// Fields has the digests of all but the containers, by path, such as "spec.volumes".
	Fields map[string]string `json:"fields,omitempty"`
	// InitContainers and Containers are in the template's order.
	InitContainers []ContainerDigests `json:"initContainers,omitempty"`
	Containers     []ContainerDigests `json:"containers,omitempty"`
}

// ContainerDigests is one container's part of a [Fingerprint].
type ContainerDigests struct {
	Name string `json:"name"`
	// Fields has the digests by field name, such as "env".
	Fields map[string]string `json:"fields,omitempty"`
}

// Fingerprint returns t's digests by an algorithm.
func (t *Template) Fingerprint(algorithm int) Fingerprint {
	t = t.By(algorithm)
	digests := func(containers []ContainerFields) (list []ContainerDigests) {
		for _, c := range containers {
			list = append(list, ContainerDigests{c.Name, c.Fields.Digests()})
		}
		return list
	}
	return Fingerprint{algorithm, t.Fields.Digests(), digests(t.InitContainers), digests(t.Containers)}
}

// Diff returns the paths of the fields that differ, such as "spec.containers[db].env". It fails
// for an algorithm that this release does not have, and for two different ones.
func (f Fingerprint) Diff(other Fingerprint) ([]string, error) {
	for _, n := range [...]int{f.Algorithm, other.Algorithm} {
		if n != Ordered && n != Unordered {
			return nil, fmt.Errorf("fingerprint algorithm %d is unknown; this release has %d and %d", n, Ordered, Unordered)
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

func diffContainers(list string, a, b []ContainerDigests) []string {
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
