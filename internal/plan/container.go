package plan

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
)

// compareContainer plans for one container of the target.
func (p *planner) compareContainer(want podview.Container) {
	t, owed := p.target, p.record.Container(want.Name)
	applied, known := p.Baseline.Images[want.Name]
	if !known && !p.Baseline.FromPod {
		// Comparing fingerprints has reported it as added. A baseline from the pod has none to compare.
		return
	}
	// Where no template is known, the record has the last image as the pod spells it, and not as a
	// template did.
	if reverted := owed.Image != "" && applied != want.Image && t.Options.IsSameImage(owed.Image, want.Image); reverted {
		applied = want.Image
	} else {
		applied = cmp.Or(owed.Image, applied)
	}
	requested := slices.Contains(t.Options.Restart.Containers, want.Name) &&
		(p.Baseline.Restart != t.Contents.Restart || owed.RestartOwed)
	samePolicy := samePullPolicy(p.Baseline.PullPolicies[want.Name], applied, want)
	resized := p.changedSlots(want)
	p.planExtraResources(want, resized)
	if applied == want.Image && samePolicy && resized == nil && !requested {
		return
	}

	live, found := podview.Find(&p.pod.Spec, want.Name)
	if !found {
		p.add(want.Path(""), outcome.EffectRecreate, reason.ContainerMissing, "the pod has no such container")
		return
	}
	if !samePolicy && pullPolicy(live) != pullPolicy(want) {
		p.add(want.Path(".imagePullPolicy"), outcome.EffectRecreate, reason.ImmutableField,
			arrow(string(pullPolicy(live)), string(pullPolicy(want)))+"; cannot change on a running pod")
	}
	if applied != want.Image {
		p.planImage(live, applied, want)
	}
	if resized != nil {
		p.planResize(live, resized)
	}
	if requested && p.scheduled() {
		p.planRestartByDigest(live, live.Path(""), reason.RestartRequested, "restart requested")
		p.workFor(live).Requested = true
	} else if requested {
		p.addAlreadySet(live.Path(""))
	}
}

func pullPolicy(c podview.Container) corev1.PullPolicy {
	return cmp.Or(c.ImagePullPolicy, imageref.DefaultPullPolicy(c.Image))
}

// samePullPolicy reports whether two policies are equal as written or after defaulting.
func samePullPolicy(applied corev1.PullPolicy, appliedImage string, want podview.Container) bool {
	return applied == want.ImagePullPolicy || cmp.Or(applied, imageref.DefaultPullPolicy(appliedImage)) == pullPolicy(want)
}

func (p *planner) planImage(live podview.Container, applied string, want podview.Container) {
	at, message := live.ImagePath(), arrow(live.Image, want.Image)
	if live.Image == want.Image {
		p.addAlreadySet(at)
		status := podview.StatusOf(p.pod, live.Name)
		stillOld := imageref.Same(status.Image, applied) && !imageref.Same(status.Image, live.Image)
		if !live.RunsOnce() && p.scheduled() && (!podview.IsRunning(status) || stillOld) {
			p.UnshownImages = append(p.UnshownImages, live)
		}
		return
	}
	if pullPolicy(want) == corev1.PullAlways && pullPolicy(live) != corev1.PullAlways && want.ImagePullPolicy == "" {
		message += "; the pod keeps its pull policy " + string(pullPolicy(live))
	}
	// With no old template, another registry may be admission's, which each new pod would get again.
	mirrored := p.Baseline.FromPod && path.Base(live.Image) == path.Base(want.Image)
	switch {
	case live.RunsOnce() && !p.target.Options.Accept.InitNotRun && !mirrored:
		p.add(at, outcome.EffectRecreate, reason.InitImageChanged, message+"; only a new pod runs its init containers again")
	case live.RunsOnce():
		p.add(at, outcome.EffectNextRun, reason.InitImageChanged, message+"; takes effect only when it next runs")
	default:
		p.addRestart(live, at, reason.ImageChanged, message, true)
	}
	change := p.workFor(live)
	change.NewImage, change.Applied = want.Image, applied
}

// addRestart adds a change that restarts c, unless it cannot be restarted that way.
func (p *planner) addRestart(c podview.Container, path string, code api.Reason, message string, byImage bool) {
	if obstacle, why := p.restartObstacle(c, byImage); obstacle != "" {
		p.add(path, outcome.EffectRecreate, obstacle, message+"; "+why)
	} else {
		p.add(path, outcome.EffectRestart, code, message)
	}
}

func (p *planner) restartObstacle(c podview.Container, byImage bool) (api.Reason, string) {
	switch policy := c.RestartPolicyIn(p.pod); {
	case policy != string(corev1.RestartPolicyAlways):
		// If the pull failed, the pod would end for good.
		return reason.RestartPolicy, "the container's restart policy is " + policy
	case newer.HasRestartRules(c.Container) || p.target.HasUntyped(c.Name, "restartPolicyRules"):
		return reason.RestartPolicy, "the container has restart rules"
	case byImage && c.IsSidecar() && !p.kubeletHas(kuberules.SidecarRestartsForImage):
		return reason.KubeletTooOld, "a kubelet before 1.32 does not restart a sidecar for its image"
	}
	return "", ""
}
