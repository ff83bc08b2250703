package simulation

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
)

const (
	repository = "hub.test/app:"
	mirror     = "mirror.test/"
	// hunger is the memory that the image "hungry" uses: more than the least of a's limits only.
	hunger = 180 << 20
)

// imageOf takes the tags "pin1" and "pin2" for two digests.
func imageOf(tag string) string {
	if digit, pinned := strings.CutPrefix(tag, "pin"); pinned {
		return strings.TrimSuffix(repository, ":") + "@sha256:" + strings.Repeat(digit, 64)
	}
	return repository + tag
}

func contentOf(tag string) string {
	switch tag {
	case "v1", "v2", "v3":
		return tag[1:]
	case "alias":
		return "1"
	case "pin1", "pin2":
		return "pinned"
	}
	return tag
}

func (s setup) anyTag(r *rand.Rand) string {
	switch {
	case s.slowPulls && oneIn(r, 3):
		return "far"
	case s.pinned && oneIn(r, 2):
		return pick(r, "pin1", "pin2")
	}
	return pick(r, "v1", "v1", "v2", "v2", "v3", "v3", "alias", "alias", "slow", "slow", "bad", "crash")
}

func (s setup) images() map[string]fake.Image {
	all := map[string]fake.Image{}
	for _, tag := range []string{"v1", "v2", "v3", "alias", "slow", "far", "pin1", "pin2", "hungry", "bad", "crash"} {
		image := s.image(contentOf(tag))
		all[imageOf(tag)], all[mirror+imageOf(tag)] = image, image
	}
	// The node knows some contents by another name, which is then the one in the status.
	for _, content := range []string{"moved", "pinned"} {
		image := s.image(content)
		image.SideLoaded = true
		all[repository+"build-"+content] = image
	}
	return all
}

func (s setup) image(content string) fake.Image {
	image := fake.Image{Content: content, StopTime: s.stopTime(content), Unpullable: content == "bad", Crashes: content == "crash"}
	if s.startsSlowly {
		image.StartTime = 2 * probePeriod
	}
	switch content {
	case "far":
		image.PullTime = slowPull
	case "hungry":
		image.MemoryBytes = hunger
	}
	return image
}

func (s setup) stopTime(content string) time.Duration {
	switch {
	case s.slowStops && content != "3":
		return slowStop
	case content == "slow":
		return time.Second
	}
	return 0
}

func (w *world) moveV1(content string) {
	w.logf("v1 moves to the content %q", content)
	w.v1Contents = append(w.v1Contents, content)
	for _, name := range []string{imageOf("v1"), mirror + imageOf("v1")} {
		w.must(w.cluster.Kubelet().SetImage(name, w.image(content)))
	}
}

func (w *world) hasStoodFor(tag, content string) bool {
	return content == contentOf(tag) || tag == "v1" && slices.Contains(w.v1Contents, content)
}

// spells reports whether a pod's image is a template's. A restart respells it with its digest.
func (w *world) spells(live, image string) bool {
	if _, digest, pinned := strings.Cut(image, "@"); pinned {
		return strings.HasSuffix(live, digest)
	}
	return live == w.admitted(image) || strings.Contains(live, "@")
}

// hasForeignDigest reports whether a container's only known digest is of another repository than its image.
func hasForeignDigest(pod *corev1.Pod, name string) bool {
	image := specOf(pod, name).Image
	running, _, known := strings.Cut(statusOf(pod, name).ImageID, "@")
	return known && !strings.Contains(image, "@") && !strings.HasPrefix(image, running+":")
}

func (w *world) hasSlowImage(pod *corev1.Pod) bool {
	return w.slowPulls && slices.ContainsFunc(w.containers(), func(name string) bool { return w.isSlowToPull(specOf(pod, name).Image) })
}
