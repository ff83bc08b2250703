package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// The API has no request to restart a container, but the kubelet restarts one whose image gets
// another name. So a restart by digest goes from repo:tag to repo:tag@digest, and from there to
// repo:tag-restart-2@digest and so on. Runtimes ignore a tag beside a digest, so all of these name
// the content that runs. No name comes twice, because the kubelet would make its start wait as for
// a crash.

// planRestartByDigest restarts c on the content that it runs, unless it gets a new image anyway.
func (p *planner) planRestartByDigest(c podview.Container, path string, code api.Reason, message string) {
	change := p.workFor(c)
	if change.NewImage != "" || change.ByDigest {
		p.add(path, outcome.EffectRestart, code, message)
		return
	}
	change.ByDigest, change.Applied = true, p.target.Contents.Images[c.Name]
	var possible bool
	if change.NewImage, possible = p.imageByDigest(c); !possible {
		p.add(path, outcome.EffectRecreate, reason.NoDigest, message+"; its status has no digest in the repository of "+c.Image)
		return
	}
	p.addRestart(c, path, code, message, true)
}

func (p *planner) canRestartByDigest(c podview.Container) bool {
	_, possible := p.imageByDigest(c)
	obstacle, _ := p.restartObstacle(c, true)
	return possible && obstacle == "" && !c.RunsOnce()
}

// imageByDigest returns the image that restarts c, which is empty until its digest is known.
func (p *planner) imageByDigest(c podview.Container) (image string, possible bool) {
	// While a new image is on its way, be it ours or another's, the status has the digest of the old one. A container
	// that crashes or is unready must not wait for more than that, since this restart may be what fixes it.
	status, entry := podview.StatusOf(p.pod, c.Name), p.record.Container(c.Name)
	onItsWay := (entry.Restart.ChangesImage() || entry.Restart.IsBy(record.Stranger)) && !entry.IsProved() && !p.restarts[c.Name].HasLanded()
	if status.ImageID == "" || onItsWay || slices.ContainsFunc(p.UnshownImages, func(other podview.Container) bool { return other.Name == c.Name }) {
		return "", true
	}
	image = withDigest(c.Image, status, p.target.Contents.Images[c.Name])
	return image, image != ""
}

// isPinned reports whether live is image as restarts leave it.
func isPinned(live, image string) bool {
	got, want := imageref.Parse(live), imageref.Parse(image)
	if stem, count := splitRestartTag(got.Tag); count > 1 && got.Digest != "" {
		return got.Repository == want.Repository && stem == tagStem(want.Tag) && cmp.Or(want.Digest, got.Digest) == got.Digest
	}
	return strings.HasPrefix(live, image+"@sha256:")
}

// withDigest returns another name for the running content, or nothing if there is none that can
// be pulled for certain: the kubelet pulls only after it has stopped the container.
func withDigest(image string, status *corev1.ContainerStatus, templateImage string) string {
	name, running := imageref.Parse(image), imageref.Parse(status.ImageID)
	// Only CRI-O looks for a short name in other registries than Docker Hub. Under another runtime,
	// such a match is a second image with the same content, whose digest may not be in this registry.
	resolved := strings.HasPrefix(status.ContainerID, "cri-o://") && name.IsShortFor(running)
	switch {
	case name.Repository == "":
		return ""
	case name.Digest != "":
		name.Tag = nextRestartTag(cmp.Or(name.Tag, imageref.Parse(templateImage).Tag))
	case (name.SameRepository(running) || resolved) && strings.HasPrefix(running.Digest, "sha256:"):
		name.Digest = running.Digest
	default:
		return ""
	}
	return name.String()
}

const restartMark = "restart-"

func nextRestartTag(tag string) string {
	stem, count := splitRestartTag(tag)
	return stem + restartMark + strconv.FormatUint(count+1, 10)
}

// splitRestartTag returns what goes before the mark, and the count after it. A tag with no mark
// counts as the first.
func splitRestartTag(tag string) (stem string, count uint64) {
	if i := strings.LastIndex(tag, restartMark); i >= 0 {
		if count, err := strconv.ParseUint(tag[i+len(restartMark):], 10, 32); err == nil {
			return tag[:i], count
		}
	}
	return tagStem(tag), 1
}

// tagStem leaves room for the mark and a count within the 128 characters of a tag.
func tagStem(tag string) string {
	if tag == "" {
		return ""
	}
	return tag[:min(len(tag), 100)] + "-"
}
