package inplace

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/newer"
)

// compareContainer plans for one container of the target.
func (p *planner) compareContainer(want container) {
	t, owed := p.target, p.progress.Peek(want.Name)
	applied, known := p.applied.Images[want.Name]
	if !known && !p.vouched() {
		// Comparing fingerprints has reported it as added. A vouched pod has none to compare.
		return
	}
	// What a pod that was vouched for had last is known only as the pod spells it.
	if reverted := owed.Image != "" && applied != want.Image && t.options.sameImage(owed.Image, want.Image); reverted {
		applied = want.Image
	} else {
		applied = cmp.Or(owed.Image, applied)
	}
	requested := slices.Contains(t.options.Restart.Containers, want.Name) &&
		(p.applied.Restart != t.contents.Restart || owed.RestartOwed)
	samePolicy := samePullPolicy(p.applied.PullPolicies[want.Name], applied, want)
	resized := p.changedSlots(want)
	if applied == want.Image && samePolicy && resized == nil && !requested {
		return
	}

	live := findContainer(&p.pod.Spec, want.Name)
	if live.Container == nil {
		p.add(want.path(""), EffectRecreate, ReasonContainerMissing, "the pod has no such container")
		return
	}
	if !samePolicy && pullPolicy(live) != pullPolicy(want) {
		p.add(want.path(".imagePullPolicy"), EffectRecreate, ReasonImmutableField,
			arrow(string(pullPolicy(live)), string(pullPolicy(want)))+"; cannot change on a running pod")
	}
	if applied != want.Image {
		p.planImage(live, applied, want)
	}
	if resized != nil {
		p.planResize(live, resized)
	}
	if requested && p.scheduled() {
		p.planRespell(live, live.path(""), ReasonRestartRequested, "restart requested")
		p.changeOf(live).requested = true
	} else if requested {
		p.addAlreadySet(live.path(""))
	}
}

func pullPolicy(c container) corev1.PullPolicy {
	return cmp.Or(c.ImagePullPolicy, imageref.DefaultPullPolicy(c.Image))
}

// samePullPolicy reports whether two policies are equal as written or after defaulting.
func samePullPolicy(applied corev1.PullPolicy, appliedImage string, want container) bool {
	return applied == want.ImagePullPolicy || cmp.Or(applied, imageref.DefaultPullPolicy(appliedImage)) == pullPolicy(want)
}

func (p *planner) planImage(live container, applied string, want container) {
	path, message := live.path(".image"), arrow(live.Image, want.Image)
	if live.Image == want.Image {
		p.addAlreadySet(path)
		status := statusOf(p.pod, live.Name)
		stillOld := imageref.Same(status.Image, applied) && !imageref.Same(status.Image, live.Image)
		if !live.runsOnce() && p.scheduled() && (status.State.Running == nil || stillOld) {
			p.unshownImages = append(p.unshownImages, live)
		}
		return
	}
	if pullPolicy(want) == corev1.PullAlways && pullPolicy(live) != corev1.PullAlways && want.ImagePullPolicy == "" {
		message += "; the pod keeps its pull policy " + string(pullPolicy(live))
	}
	switch {
	case live.runsOnce() && p.target.options.RecreateOnInitImage:
		p.add(path, EffectRecreate, ReasonInitImageChanged, message+"; only a new pod runs its init containers again")
	case live.runsOnce():
		p.add(path, EffectNextRun, ReasonInitImageChanged, message+"; takes effect only when it next runs")
	default:
		p.addRestart(live, path, ReasonImageChanged, message, true)
	}
	change := p.changeOf(live)
	change.image, change.applied = want.Image, applied
}

// addRestart adds a change that restarts c, unless it cannot be restarted that way.
func (p *planner) addRestart(c container, path string, reason Reason, message string, byImage bool) {
	if obstacle, why := p.restartObstacle(c, byImage); obstacle != "" {
		p.add(path, EffectRecreate, obstacle, message+"; "+why)
	} else {
		p.add(path, EffectRestart, reason, message)
	}
}

func (p *planner) restartObstacle(c container, byImage bool) (reason Reason, why string) {
	switch policy := c.restartPolicy(p.pod); {
	case policy != string(corev1.RestartPolicyAlways):
		// If the pull failed, the pod would end for good.
		return ReasonRestartPolicy, "the container's restart policy is " + policy
	case newer.HasRestartRules(c.Container) || p.targetHas(c.Name, "restartPolicyRules"):
		return ReasonRestartPolicy, "the container has restart rules"
	case byImage && c.sidecar() && !p.kubeletAtLeast(32):
		return ReasonKubeletTooOld, "a kubelet before 1.32 does not restart a sidecar for its image"
	}
	return "", ""
}

// kubeletAtLeast says yes when it cannot tell, and notes the doubt: that must not read as a
// reason to recreate.
func (p *planner) kubeletAtLeast(minor uint) bool {
	if !p.scheduled() {
		return true
	}
	yes, err := p.cluster.kubeletAtLeast(minor)
	p.unknown = cmp.Or(p.unknown, err)
	return yes || err != nil
}

// targetHas reports whether the target's JSON has a field that the Go types may lack: one of the
// named container or, with no name, one of the pod.
func (p *planner) targetHas(name, field string) bool {
	if p.target.complete {
		return false
	}
	stamp, err := p.target.stamp()
	if err != nil {
		return false
	}
	fields := stamp.Fingerprint.Fields
	for _, c := range slices.Concat(stamp.Fingerprint.InitContainers, stamp.Fingerprint.Containers) {
		if c.Name == name {
			fields = c.Fields
		}
	}
	return fields[field] != ""
}

// planRespell restarts c on the content that it runs, unless it gets a new image anyway.
func (p *planner) planRespell(c container, path string, reason Reason, message string) {
	change := p.changeOf(c)
	if change.image != "" || change.respell {
		p.add(path, EffectRestart, reason, message)
		return
	}
	change.respell, change.applied = true, p.target.contents.Images[c.Name]
	var possible bool
	if change.image, possible = p.respelling(c); !possible {
		p.add(path, EffectRecreate, ReasonNoDigest, message+"; its status has no digest in the repository of "+c.Image)
		return
	}
	p.addRestart(c, path, reason, message, true)
}

func (p *planner) canRespell(c container) bool {
	_, possible := p.respelling(c)
	obstacle, _ := p.restartObstacle(c, true)
	return possible && obstacle == "" && !c.runsOnce()
}

// respelling returns the image that restarts c, which is empty until its digest is known.
func (p *planner) respelling(c container) (image string, possible bool) {
	// While a new image is on its way, the status has the digest of the old one.
	imageID, restart := statusOf(p.pod, c.Name).ImageID, p.progress.Peek(c.Name).Restart
	if imageID == "" || restart != nil && firstImage(restart) != "" {
		return "", true
	}
	image = respelled(c.Image, imageID, p.target.contents.Images[c.Name])
	return image, image != ""
}

// pins reports whether live is image with a digest added, as a restart leaves it.
func pins(live, image string) bool { return strings.HasPrefix(live, image+"@sha256:") }

// respelled returns another name for the running content, or nothing if there is none that can
// be pulled for certain: the kubelet pulls only after it has stopped the container.
func respelled(image, imageID, templateImage string) string {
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
