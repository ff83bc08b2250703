package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/reason"
)

func (p *planner) note(path string, code api.Reason, message string) {
	p.notes = append(p.notes, api.Note{Path: path, Code: code, Message: message})
}

// noteContainers adds the notes that follow from all of the containers' work together.
func (p *planner) noteContainers() {
	if !p.scheduled() {
		return
	}
	for _, part := range p.CPUAhead(p.Containers) {
		if part.RestartsForResize && p.Container(part.Name).restartsToLessMemory() {
			p.note(part.Path(".resources"), reason.RestartsTwice, "restarts twice for its size: for more CPU, and for less memory")
		}
	}
	for _, c := range p.Containers {
		if c.RestartsForResize && (c.NewImage != "" || c.ByDigest) {
			p.note(c.Path(""), reason.RestartsTwice, "restarts twice: for its size, and for its image")
		}
		if c.AsksRegistryForDigest() && !p.target.Options.PrePull {
			p.note(c.Path(".imagePullPolicy"), reason.RestartNeedsRegistry,
				"under Always, the container stays down unless the registry serves its image by digest")
		}
		if c.RunsOnce() && p.hasRun(c) {
			p.noteSharedImage(c)
		}
	}
	for _, volume := range p.PulledVolumes() {
		p.note(volumePath(volume.Name), reason.ImageVolumePulledAgain,
			"under Always, the restart pulls "+volume.Reference+" again, and may mount other content")
	}
}

// AsksRegistryForDigest reports whether c restarts on the same content and is pulled all the same.
// The digest in a status is the node's word: the registry may have dropped it, and CRI-O can pair
// it with a repository that never had it.
func (c *ContainerWork) AsksRegistryForDigest() bool {
	return c.ByDigest && pullPolicy(c.Container) == corev1.PullAlways
}

func (p *planner) hasRun(c *ContainerWork) bool {
	ended := c.Status.State.Terminated
	return p.imagined || ended != nil && ended.ExitCode == 0
}

// noteSharedImage is for an init container that, like a migration, belongs with another's version.
func (p *planner) noteSharedImage(init *ContainerWork) {
	i := slices.IndexFunc(p.Containers, func(c *ContainerWork) bool {
		return !c.RunsOnce() && c.GetsNewContent() && c.NewImage == init.NewImage
	})
	if i >= 0 {
		p.note(init.Path(""), reason.InitDoesNotRun,
			"does not run again, so "+p.Containers[i].Name+" starts on the new image with what the old one prepared")
	}
}
