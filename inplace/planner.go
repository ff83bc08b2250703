package inplace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/hashing"
	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/record"
)

// A planner compares what was last applied with the target, and finds what that means for the
// pod. The stamp and the progress record only ever say that a value is owed: the values
// themselves all come from the target.
type planner struct {
	pod *corev1.Pod
	// imagined says that pod stands for a template, and is taken to run on a willing node.
	imagined bool
	target   *Target
	cluster  Cluster
	now      time.Time
	applied  *record.Stamp
	progress *record.Progress

	changes []Change
	// templateChanged tells the template's own changes from the labels that go along.
	templateChanged bool
	// unknown is a missing capability. It matters only if nothing else forces recreation.
	unknown error

	// What is left to write. A nil value removes its key.
	labels, annotations map[string]*string
	tolerations         []corev1.Toleration
	deadline            int64
	containers          []*containerChange
	// readers are the containers whose env vars read a value that changes.
	readers []container
	// envDoubt is the stall for a container that may have an old value, and may not be restarted.
	envDoubt Status
	// These containers have the target in their spec from someone else, but not in their status.
	unshownImages, unshownSizes []container
}

// A containerChange is what is left to do for one container of the pod.
type containerChange struct {
	container
	status *corev1.ContainerStatus
	// image is the name to write, and applied the template's image that it replaces.
	image, applied string
	// respell says that image names the running content. It is empty until that is known.
	respell bool
	// requested says that the caller asked for the restart, and agent that another performs it.
	requested, agent bool
	from, to         resources
	resizeRestarts   bool
	priority         int
}

func (c *containerChange) resizes() bool { return c.from != c.to }

// replaces reports whether a write to the pod itself is to bring a new container.
func (c *containerChange) replaces() bool {
	return c.image != "" && !c.runsOnce() || c.respell || c.agent
}

func (c *containerChange) restarts() bool { return c.replaces() || c.resizeRestarts }

func (p *planner) add(path string, effect Effect, reason Reason, message string) {
	p.changes = append(p.changes, Change{Path: path, Effect: effect, Reason: reason, Message: message})
	p.templateChanged = p.templateChanged || effect != EffectIgnored
}

// changeOf returns the entry for c, which it adds if need be.
func (p *planner) changeOf(c container) *containerChange {
	if change := p.findChange(c.Name); change != nil {
		return change
	}
	change := &containerChange{container: c, status: statusOf(p.pod, c.Name), priority: p.target.options.Priorities[c.Name]}
	p.containers = append(p.containers, change)
	return change
}

func (p *planner) findChange(name string) *containerChange {
	for _, change := range p.containers {
		if change.Name == name {
			return change
		}
	}
	return nil
}

// vouched reports whether what was last applied is made up from the pod itself.
func (p *planner) vouched() bool { return !p.imagined && p.applied.Version == 0 }

// scheduled reports whether a kubelet may have started something.
func (p *planner) scheduled() bool { return p.imagined || p.pod.Spec.NodeName != "" }

// loadApplied finds what was last applied, and compares the fields that cannot change.
func (p *planner) loadApplied(stamp *record.Encoded) (err error) {
	t, sameFixed := p.target, false
	text, stamped := p.pod.Annotations[t.keys.Stamp]
	switch {
	case stamped:
		p.applied, sameFixed, err = stamp.ReadStamp(t.keys.Stamp, text)
	case t.previous != nil:
		var previous *record.Encoded
		if previous, err = t.previous.stampFor(p.pod); err == nil {
			p.applied = &previous.Stamp
		}
	case t.vouched:
		p.applied, sameFixed = p.readFromPod(), true
	default:
		err = ErrNoBaseline
	}
	if err != nil || sameFixed {
		return err
	}
	return p.compareFixed(p.applied.Fingerprint, stamp.Fingerprint)
}

// readFromPod makes up a stamp from the pod's own values for what the target has.
func (p *planner) readFromPod() *record.Stamp {
	t := p.target
	s := &record.Stamp{
		Values: record.Values{
			Labels: map[string]string{}, Annotations: map[string]string{},
			Resources: map[string]record.Resources{}, PullPolicies: t.values.PullPolicies,
		},
		Contents: record.Contents{Images: map[string]string{}},
	}
	for key := range t.values.Labels {
		if value, ok := p.pod.Labels[key]; ok {
			s.Labels[key] = value
		}
	}
	for key := range t.values.Annotations {
		if value, ok := p.pod.Annotations[key]; ok {
			s.Annotations[key] = digest.Strings(value)
		}
	}
	s.Tolerations = slices.DeleteFunc(tolerationSet(p.pod.Spec.Tolerations), func(live record.Toleration) bool {
		return findToleration(t.values.Tolerations, live) < 0
	})
	if seconds := p.pod.Spec.ActiveDeadlineSeconds; seconds != nil && t.values.ActiveDeadlineSeconds != 0 {
		s.ActiveDeadlineSeconds = *seconds
	}
	for c := range containers(&p.pod.Spec) {
		image, ours := t.contents.Images[c.Name]
		if !ours {
			continue
		}
		if s.Images[c.Name] = c.Image; t.options.sameImage(c.Image, image) || pins(c.Image, image) {
			s.Images[c.Name] = image
		}
		live := amountsOf(c.Resources)
		for i, amount := range amountsIn(t.values.Resources[c.Name]) {
			if amount == "" {
				live[i] = ""
			}
		}
		if live != (resources{}) {
			s.Resources[c.Name] = live.record()
		}
	}
	return s
}

func (p *planner) compareFixed(applied, target hashing.Fingerprint) error {
	paths, err := applied.Diff(target)
	for _, path := range paths {
		p.add(path, EffectRecreate, ReasonImmutableField, "cannot change on a running pod")
	}
	return err
}

// compare goes through everything that can change in place.
func (p *planner) compare() {
	p.compareMetadata()
	p.compareTolerations()
	p.compareDeadline()
	for c := range containers(&p.target.template.Spec) {
		p.compareContainer(c)
	}
	p.checkQoS()
	p.compareEnv()
	if len(p.containers) > 1 {
		// The server refuses a patch that lists containers in another order than the pod's.
		order := map[string]int{}
		for c := range containers(&p.pod.Spec) {
			order[c.Name] = len(order)
		}
		slices.SortFunc(p.containers, func(a, b *containerChange) int { return cmp.Compare(order[a.Name], order[b.Name]) })
	}
}

// labels returns the labels of a pod that is at t.
func (t *Target) labels() map[string]string {
	if len(t.options.Labels) == 0 {
		return t.values.Labels
	}
	labels := maps.Clone(t.options.Labels)
	maps.Copy(labels, t.values.Labels)
	return labels
}

func arrow(from, to string) string { return cmp.Or(from, "none") + " → " + cmp.Or(to, "none") }

func seconds(n int64) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("%ds", n)
}
