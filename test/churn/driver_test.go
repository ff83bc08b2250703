//go:build linux

package churn

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/oracle"
)

// A driver makes the random choices for one pod.
type driver struct {
	*oracle.Pod
	name     string
	random   *rand.Rand
	registry *node.Registry
	// past has the targets before the present one, and good the last of them that could run.
	past []oracle.Spec
	good oracle.Spec
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func between(random *rand.Rand, from, to float64) time.Duration {
	return time.Duration((from + random.Float64()*(to-from)) * float64(time.Second))
}

func (d *driver) chance(percent int) bool { return d.random.IntN(100) < percent }

// moment is a time within an update: in a race with the first write, or during the shutdown.
func (d *driver) moment() time.Duration {
	return between(d.random, 0, pick(d.random, 0.2, 3, float64(4+d.StopSeconds)))
}

func newDriver(t *testing.T, world *oracle.World, name string, random *rand.Rand) *driver {
	d := &driver{name: name, random: random, registry: world.Registry}
	traits := oracle.Traits{
		Gated: d.chance(65), StopSeconds: pick(random, 0, 0, 0, 1, 3, 7, 12), Probed: d.chance(35), WarmupSeconds: pick(random, 0, 2),
		RestartsFor: pick[[]corev1.ResourceName](random, nil, nil, []corev1.ResourceName{"memory"}, []corev1.ResourceName{"cpu", "memory"}),
		AlwaysPull:  d.chance(25), StaleReplica: d.chance(50),
	}
	if d.chance(35) {
		traits.ProbeSeconds, traits.StartSeconds = pick(random, 2, 5, 10), pick(random, 1, 6, 12)
	}
	first := oracle.Container{Image: d.registry.Tag("v1", "v1"), Limits: node.Limits{CPU: 300, Memory: 64}}
	d.good = oracle.Spec{Label: "0", Containers: slices.Repeat([]oracle.Container{first}, pick(random, 1, 1, 1, 2))}
	if traits.AlwaysPull {
		d.good.Containers[0].Image = d.registry.Tag(d.movingTag(), "v1")
	}
	d.Pod = world.Start(t, name, traits, d.good)
	return d
}

func (d *driver) injure() {
	if d.chance(30) {
		d.KillSandbox()
	} else {
		d.Crash(d.random.IntN(len(d.Spec.Containers)))
	}
}

// aim sets a target that differs from the present one.
func (d *driver) aim() {
	if !d.Broken() {
		d.good = d.Spec
	}
	if d.AlwaysPull && d.chance(70) {
		d.registry.Tag(d.movingTag(), d.content())
	}
	next := d.next()
	for next.String() == d.Spec.String() {
		next = d.next()
	}
	d.past = append(d.past, d.Spec)
	d.Aim(next)
}

func (d *driver) next() oracle.Spec {
	switch {
	case d.Broken() && d.chance(45):
		return d.good
	case d.Broken() && d.chance(80):
		return d.mended()
	case len(d.past) > 0 && (d.chance(8) || !d.Ended() && d.chance(35)):
		return d.past[len(d.past)-1]
	}
	next, i := d.Spec, d.random.IntN(len(d.Spec.Containers))
	if d.chance(60) {
		next = next.With(i, d.anyImage)
	}
	if d.chance(40) {
		next = next.With(i, d.resize)
	}
	if d.chance(20) {
		next.Label = fmt.Sprint(len(d.past) + 1)
	}
	if other := len(next.Containers) - 1 - i; other != i && d.chance(30) {
		next = next.With(other, d.goodImage)
	}
	return next
}

// fixed replaces the images that cannot run, and may resize their containers while they are down.
func (d *driver) mended() oracle.Spec {
	next := d.Spec
	for i, c := range next.Containers {
		if c.Image != d.good.Containers[i].Image {
			if next = next.With(i, d.goodImage); d.chance(50) {
				next = next.With(i, d.resize)
			}
		}
	}
	return next
}

// movingTag sorts after the other tags, so that status gives its content another name.
func (d *driver) movingTag() string { return "weekly-" + d.name }

func (d *driver) content() string { return pick(d.random, "v1", "v2", "v3") }

// tag gives a name that this pod has not had, since the kubelet backs off from one that it has.
func (d *driver) tag(content string) string {
	return d.registry.Tag(fmt.Sprint(content, "-", len(d.past)), content)
}

// goodImage has the content that the container has now in one case of three.
func (d *driver) goodImage(c *oracle.Container) { c.Image = d.tag(d.content()) }

func (d *driver) anyImage(c *oracle.Container) {
	switch roll := d.random.IntN(100); {
	case roll < 14, roll < 45 && c.Image == d.registry.Name(d.movingTag()):
		c.Image = d.registry.Name(fmt.Sprint("missing-", len(d.past)))
	case roll < 24:
		c.Image = d.tag("crash")
	case roll < 34:
		delay := between(d.random, 2, 8)
		c.Image = d.registry.Slow(fmt.Sprint(d.name, "-slow-", len(d.past)), d.content(), func() { time.Sleep(delay) })
	case roll < 55 && d.AlwaysPull:
		c.Image = d.registry.Name(d.movingTag())
	default:
		d.goodImage(c)
	}
}

func (d *driver) resize(c *oracle.Container) {
	which := pick(d.random, "cpu", "memory", "both")
	if which != "memory" {
		c.CPU = 200 + 50*d.random.Int64N(8)
	}
	if which != "cpu" {
		if d.CanLowerMemory() {
			c.Memory = 32
		}
		c.Memory += 8 * (1 + d.random.Int64N(8))
	}
}
