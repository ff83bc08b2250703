package fake

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Image says what is behind an image name. The zero value, which every name has until it is set,
// is an image with content of its own that pulls, starts and stops at once.
type Image struct {
	// Content identifies what is inside: names with equal Content are the same image. It defaults
	// to the name as written. A name with a digest has the content that the digest was reported for.
	Content string
	// SideLoaded puts the image on the node without a pull, so its imageID is a bare "sha256:…".
	SideLoaded bool
	// Unpullable makes pulls fail. A copy that is already on the node can still run.
	Unpullable bool
	// PullTime is how long a pull takes.
	PullTime time.Duration
	// StopTime is how long a container takes to stop, up to the pod's grace period.
	StopTime time.Duration
	// Crashes makes every container exit with code 1, once it has run for CrashAfter.
	Crashes    bool
	CrashAfter time.Duration
	// NeverReady keeps containers running but not ready.
	NeverReady bool
}

// SetImage says how an image name behaves from its next pull or start. If it changes the Content,
// a node that has the name keeps the old content until it pulls again, as with a tag that moves.
func (k *Kubelet) SetImage(name string, image Image) error {
	ref, ok := parseImageName(name)
	if !ok {
		return fmt.Errorf("kubelet: %q is not a valid image name", name)
	}
	if image.PullTime < 0 || image.StopTime < 0 || image.CrashAfter < 0 {
		return fmt.Errorf("kubelet: image %s has a negative duration", name)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.images.set(ref, image)
	return nil
}

// imageName is a parsed name, completed as a container runtime completes it.
type imageName struct{ written, repository, tag, digest string }

var imageNamePattern = regexp.MustCompile(
	`^((?:[a-zA-Z0-9][a-zA-Z0-9.-]*(?::[0-9]+)?/)?[a-z0-9]+(?:(?:[._/]|__|-+)[a-z0-9]+)*)(?::(\w[\w.-]*))?(?:@(sha256:[0-9a-f]+))?$`)

func parseImageName(name string) (imageName, bool) {
	m := imageNamePattern.FindStringSubmatch(name)
	if m == nil || len(m[2]) > 128 || (m[3] != "" && len(m[3]) != len("sha256:")+2*sha256.Size) {
		return imageName{}, false
	}
	ref := imageName{written: name, repository: m[1], tag: m[2], digest: m[3]}
	if host, _, nested := strings.Cut(ref.repository, "/"); !nested {
		ref.repository = "docker.io/library/" + ref.repository
	} else if !strings.ContainsAny(host, ".:") && host != "localhost" {
		ref.repository = "docker.io/" + ref.repository
	}
	if ref.tag == "" && ref.digest == "" {
		ref.tag = "latest"
	}
	return ref, true
}

// String leaves out a tag that stands beside a digest, because the runtime ignores it.
func (n imageName) String() string {
	if n.digest != "" {
		return n.repository + "@" + n.digest
	}
	return n.repository + ":" + n.tag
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

func (s *imageStore) set(ref imageName, image Image) {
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
func (s *imageStore) lookUp(ref imageName) Image {
	image, ok := s.registry[ref.String()]
	if !ok {
		image, ok = s.digests[ref.digest]
	}
	if !ok {
		image = Image{Content: ref.written}
		s.registry[ref.String()] = image
	}
	return image
}

// local returns the node's copy, unless the policy demands a pull.
func (s *imageStore) local(ref imageName, policy corev1.PullPolicy) (Image, bool) {
	image, ok := s.cached[ref.String()]
	return image, ok && policy != corev1.PullAlways
}

func (s *imageStore) pull(ref imageName) (Image, bool) {
	image := s.lookUp(ref)
	if image.Unpullable {
		return image, false
	}
	digest := cmp.Or(ref.digest, digestOf(image.Content))
	byDigest := ref.repository + "@" + digest
	s.digests[digest], s.cached[ref.String()], s.cached[byDigest] = image, image, image
	reported := s.reported[image.Content]
	setDefault(&reported.name, ref.String())
	if !strings.Contains(reported.id, "@") {
		reported.id = byDigest
	}
	s.reported[image.Content] = reported
	return image, true
}
