//go:build linux

package update

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/oracle"
)

// An emergency is one case's world, whose registry has the tags v1, v2, v3 and crash.
type emergency struct {
	*oracle.World
	t *testing.T
}

func newEmergency(t *testing.T) *emergency {
	e := &emergency{oracle.NewWorld(t), t}
	for _, content := range []string{"v1", "v2", "v3", "crash"} {
		e.Registry.Tag(content, content)
	}
	return e
}

func (e *emergency) spec(tag string) oracle.Spec { return e.sized(tag, 300, 64) }

func (e *emergency) sized(tag string, cpu, memory int64) oracle.Spec {
	c := oracle.Container{Image: e.Registry.Name(tag)}
	c.CPU, c.Memory = cpu, memory
	return oracle.Spec{Label: "0", Containers: []oracle.Container{c}}
}

func (e *emergency) named(image string) oracle.Spec {
	return e.spec("").With(0, func(c *oracle.Container) { c.Image = image })
}

func (e *emergency) start(traits oracle.Traits) *oracle.Pod {
	return e.Start(e.t, "pod", traits, e.spec("v1"))
}

func (e *emergency) needsResize() {
	if e.Minor < 33 {
		e.t.Skip("resizing is off by default before 1.33")
	}
}

// await ends the test if the oracle has found a fault, which it has reported by then.
func (e *emergency) await(p *oracle.Pod, what string, done func() bool) {
	if !p.Await(what, done) {
		e.t.FailNow()
	}
}

func (e *emergency) awaitStop(p *oracle.Pod) {
	e.await(p, "the container to be told to stop", func() bool { id, _ := p.Serving(0); return id == "" })
}

func (e *emergency) ends(p *oracle.Pod, phase inplace.Phase, reason inplace.Reason) {
	e.t.Helper()
	if p.Finish() == "" {
		e.t.FailNow()
	}
	require.Equal(e.t, fmt.Sprint(phase, " ", reason), fmt.Sprint(p.Status.Phase, " ", p.Status.Reason), p.Status.Message)
}

// serves checks that the pod is Done, turns Ready on the content, and stays as it is.
func (e *emergency) serves(p *oracle.Pod, want string) {
	e.t.Helper()
	e.ends(p, inplace.Done, "")
	p.Serve()
	if p.Run(3*time.Second, nil); !p.Faulted() {
		_, content := p.Serving(0)
		require.Equal(e.t, want, content)
	}
}
