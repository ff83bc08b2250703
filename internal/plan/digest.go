package plan

import (
	"cmp"
	"strings"

	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
)

// The API has no request to restart a container, but the kubelet restarts one whose image gets
// another name. So a restart by digest moves between repo:tag@digest and repo@digest, which both
// name the content that runs.

// planRestartByDigest restarts c on the content that it runs, unless it gets a new image anyway.
func (p *planner) planRestartByDigest(c podview.Container, path string, code reason.Code, message string) {
	change := p.workFor(c)
	if change.NewImage != "" || change.ByDigest {
		p.add(path, EffectRestart, code, message)
		return
	}
	change.ByDigest, change.Applied = true, p.target.Contents.Images[c.Name]
	var possible bool
	if change.NewImage, possible = p.imageByDigest(c); !possible {
		p.add(path, EffectRecreate, reason.NoDigest, message+"; its status has no digest in the repository of "+c.Image)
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
	// While a new image is on its way, the status has the digest of the old one.
	imageID, restart := podview.StatusOf(p.pod, c.Name).ImageID, p.record.Container(c.Name).Restart
	if imageID == "" || restart.ChangesImage() {
		return "", true
	}
	image = withDigest(c.Image, imageID, p.target.Contents.Images[c.Name])
	return image, image != ""
}

// isPinned reports whether live is image with a digest added, as a restart leaves it.
func isPinned(live, image string) bool { return strings.HasPrefix(live, image+"@sha256:") }

// withDigest returns another name for the running content, or nothing if there is none that can
// be pulled for certain: the kubelet pulls only after it has stopped the container.
func withDigest(image, imageID, templateImage string) string {
	name, running := imageref.Parse(image), imageref.Parse(imageID)
	switch {
	case name.Repository == "":
		return ""
	case name.Digest != "" && name.Tag != "":
		name.Tag = ""
	case name.Digest != "":
		// Beside a digest, runtimes ignore the tag.
		name.Tag = cmp.Or(imageref.Parse(templateImage).Tag, "pinned")
	case name.SameRepository(running) && strings.HasPrefix(running.Digest, "sha256:"):
		name.Digest = running.Digest
	default:
		return ""
	}
	return name.String()
}
