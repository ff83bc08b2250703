package kubelet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// Image has the fields of fake.Image, which documents them.
type Image struct {
	Content     string
	SideLoaded  bool
	Unpullable  bool
	PullTime    time.Duration
	StopTime    time.Duration
	Crashes     bool
	CrashAfter  time.Duration
	NeverReady  bool
	MemoryBytes int64
}

// SetImage says how an image name behaves from its next pull or start.
func (k *Kubelet) SetImage(name string, image Image) error {
	ref, ok := kube.ParseImageName(name)
	if !ok {
		return fmt.Errorf("kubelet: %q is not a valid image name", name)
	}
	if image.PullTime < 0 || image.StopTime < 0 || image.CrashAfter < 0 {
		return fmt.Errorf("kubelet: image %s has a negative duration", name)
	}
	if image.MemoryBytes < 0 {
		return fmt.Errorf("kubelet: image %s has a negative MemoryBytes", name)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.images.set(ref, image)
	return nil
}

func digestOf(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

// reportedImage is what status says for some content: the first name and digest that the node had for it.
type reportedImage struct{ name, id string }

// imageStore is the registries and the node's own cache.
type imageStore struct {
	registry map[string]Image         // by name
	digests  map[string]Image         // by digest
	cached   map[string]Image         // by name
	reported map[string]reportedImage // by content
}

func newImageStore() imageStore {
	return imageStore{map[string]Image{}, map[string]Image{}, map[string]Image{}, map[string]reportedImage{}}
}

func (s *imageStore) set(ref kube.ImageName, image Image) {
	image.Content = cmp.Or(image.Content, s.lookUp(ref).Content)
	s.registry[ref.String()] = image
	if cached, ok := s.cached[ref.String()]; image.SideLoaded || (ok && cached.Content == image.Content) {
		s.cached[ref.String()] = image
	}
	if _, ok := s.reported[image.Content]; image.SideLoaded && !ok {
		s.reported[image.Content] = reportedImage{name: ref.String(), id: digestOf("config of " + image.Content)}
	}
}

// lookUp asks the registry. It remembers a default, so that two spellings of a name get one content.
func (s *imageStore) lookUp(ref kube.ImageName) Image {
	image, ok := s.registry[ref.String()]
	if !ok {
		image, ok = s.digests[ref.Digest]
	}
	if !ok {
		image = Image{Content: ref.Written}
		s.registry[ref.String()] = image
	}
	return image
}

// local returns the node's copy, unless the policy demands a pull.
func (s *imageStore) local(ref kube.ImageName, policy corev1.PullPolicy) (Image, bool) {
	image, ok := s.cached[ref.String()]
	return image, ok && policy != corev1.PullAlways
}

func (s *imageStore) pull(ref kube.ImageName) (Image, bool) {
	image := s.lookUp(ref)
	if image.Unpullable {
		return image, false
	}
	digest := cmp.Or(ref.Digest, digestOf(image.Content))
	byDigest := ref.Repository + "@" + digest
	s.digests[digest], s.cached[ref.String()], s.cached[byDigest] = image, image, image
	reported := s.reported[image.Content]
	kube.SetDefault(&reported.name, ref.String())
	// Of two digests for one content the runtime reports the one that sorts first, whichever was asked for.
	_, known, pulledBefore := strings.Cut(reported.id, "@")
	if !pulledBefore || (known != digest && byDigest < reported.id) {
		reported.id = byDigest
	}
	s.reported[image.Content] = reported
	return image, true
}
