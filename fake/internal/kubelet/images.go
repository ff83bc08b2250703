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
	StartTime   time.Duration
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
	if image.PullTime < 0 || image.StartTime < 0 || image.StopTime < 0 || image.CrashAfter < 0 {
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

// imageStore is the registries and the node's own cache.
type imageStore struct {
	runtime    string
	registry   map[string]Image // by name
	digests    map[string]Image // by digest
	cached     map[string]Image // by name
	added      map[string]int   // by name: when the node got it, counted by serial
	serial     int
	invented   map[string]bool          // names that the node has made up, and that no registry has
	firstKnown map[string]reportedImage // by content: the first name and digest that the node had for it
}

func newImageStore(runtime string) imageStore {
	return imageStore{
		runtime: runtime, registry: map[string]Image{}, digests: map[string]Image{}, cached: map[string]Image{},
		added: map[string]int{}, invented: map[string]bool{}, firstKnown: map[string]reportedImage{},
	}
}

// keep puts the image on the node under the names.
func (s *imageStore) keep(image Image, names ...string) {
	for _, name := range names {
		if had, ok := s.cached[name]; !ok || had.Content != image.Content {
			s.serial++
			s.added[name] = s.serial
		}
		s.cached[name] = image
		delete(s.invented, name)
	}
	if s.runtime == RuntimeCRIO {
		s.crossNames(image)
	}
}

func (s *imageStore) set(ref kube.ImageName, image Image) {
	image.Content = cmp.Or(image.Content, s.lookUp(ref).Content)
	s.registry[ref.String()] = image
	if cached, ok := s.cached[ref.String()]; image.SideLoaded || (ok && cached.Content == image.Content) {
		s.keep(image, ref.String())
	}
	if _, ok := s.firstKnown[image.Content]; image.SideLoaded && !ok {
		s.firstKnown[image.Content] = reportedImage{name: ref.String(), id: configID(image.Content)}
	}
}

// lookUp asks the registry. It remembers a default, so that two spellings of a name get one content.
func (s *imageStore) lookUp(ref kube.ImageName) Image {
	image, ok := s.registry[ref.String()]
	if !ok {
		image, ok = s.digests[ref.Digest]
		image.Unpullable = image.Unpullable || s.invented[ref.String()]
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
	s.digests[digest] = image
	s.keep(image, ref.String(), byDigest)
	if s.runtime == RuntimeCRIO { // It keeps the digest of the platform's manifest beside that of the index.
		platform := digestOf("platform manifest of " + image.Content)
		s.digests[platform] = image
		s.keep(image, ref.Repository+"@"+platform)
	}
	reported := s.firstKnown[image.Content]
	kube.SetDefault(&reported.name, ref.String())
	// Of two digests for one content the runtime reports the one that sorts first, whichever was asked for.
	_, known, pulledBefore := strings.Cut(reported.id, "@")
	if !pulledBefore || (known != digest && byDigest < reported.id) {
		reported.id = byDigest
	}
	s.firstKnown[image.Content] = reported
	return image, true
}
