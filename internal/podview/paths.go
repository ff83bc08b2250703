package podview

import "strings"

// Paths name a pod's fields in plans and in the progress record, so their spelling never changes.
const (
	TolerationsPath = "spec.tolerations"
	DeadlinePath    = "spec.activeDeadlineSeconds"
)

// Keys stands for a pod's labels or for its annotations. Its value begins the path of each key.
type Keys string

// The two kinds of key.
const (
	Labels      Keys = "metadata.labels["
	Annotations Keys = "metadata.annotations["
)

// Path returns the path of a key.
func (k Keys) Path(key string) string { return string(k) + key + "]" }

// KeyAt returns the key that path names, if it is of this kind.
func (k Keys) KeyAt(path string) (string, bool) {
	key, ok := strings.CutPrefix(path, string(k))
	return strings.TrimSuffix(key, "]"), ok
}

// Path returns the path of the field of c that suffix names, such as ".env".
func (c Container) Path(suffix string) string {
	if c.IsPodLevel() {
		return "spec" + suffix
	}
	if c.Init {
		return "spec.initContainers[" + c.Name + "]" + suffix
	}
	return "spec.containers[" + c.Name + "]" + suffix
}

// ImagePath returns the path of c's image.
func (c Container) ImagePath() string { return c.Path(".image") }

// IsImagePath reports whether path is that of a container's image.
func IsImagePath(path string) bool { return strings.HasSuffix(path, ".image") }

// SlotPath returns the path of one of c's requests or limits.
func (c Container) SlotPath(s Slot) string { return c.Path(".resources." + s.String()) }

// ContainerAt returns the name of the container that path leads into, if any. It knows [PodLevelName].
func ContainerAt(path string) string {
	if strings.HasPrefix(path, PodLevelPath) {
		return PodLevelName
	}
	list, name, _ := strings.Cut(path, "[")
	if list != "spec.containers" && list != "spec.initContainers" {
		return ""
	}
	name, _, _ = strings.Cut(name, "]")
	return name
}

// SameEntry reports whether a key is absent from both maps, or has one value in both.
func SameEntry(a, b map[string]string, key string) bool {
	x, inA := a[key]
	y, inB := b[key]
	return x == y && inA == inB
}
