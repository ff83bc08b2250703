//go:build linux

package oracle

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A notice is a line of the journal: a process has started, or is told to stop.
type notice struct {
	verb, id string
	start
	// ready is what the server said of the pod right after a stop.
	ready bool
}

// A start is what a process says of itself.
type start struct{ container, content, label string }

// A life is what is known of one process, running or not.
type life struct {
	start
	began time.Time
	// told says that it was told to stop.
	told bool
	// planned says that it has taken the place of a process which an update stopped.
	planned bool
	// doomed says that its end is no doing of the library's: the test killed it or its sandbox,
	// or it dies by itself.
	doomed bool
}

func (p *Pod) openJournal(name string) {
	p.journal = filepath.Join(p.t.TempDir(), "journal")
	require.NoError(p.t, syscall.Mkfifo(p.journal, 0o600))
	pipe, err := os.OpenFile(p.journal, os.O_RDWR, 0)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { assert.NoError(p.t, pipe.Close()) })
	go func() {
		for lines := bufio.NewScanner(pipe); lines.Scan(); {
			var n notice
			// A stop has only the first two words, and only the first container has a label.
			_, _ = fmt.Sscan(lines.Text(), &n.verb, &n.id, &n.container, &n.content, &n.label)
			p.log.add("process", "%.6s %s %s %s %s", n.id, n.verb, n.container, n.content, n.label)
			if n.verb == "start" {
				time.Sleep(time.Duration(p.LagSeconds) * time.Second)
			} else if p.Gated {
				n.ready = p.world.isReady(name)
			}
			p.notices <- n
		}
	}()
}

// isReady asks the server, since a watch may lag.
func (w *World) isReady(name string) bool {
	pod, err := w.Pods.Get(w.Ctx, name, metav1.GetOptions{})
	return err == nil && rig.IsReady(pod)
}

func (p *Pod) life(id string) *life {
	if p.lives[id] == nil {
		p.lives[id] = &life{}
	}
	return p.lives[id]
}

func (p *Pod) catchUp() {
	for len(p.notices) > 0 {
		p.hear(<-p.notices)
	}
}

// awaitStart waits for the first line of a process that is known to have been started. Status and /proc
// can show one before it, and only that line tells whether it dies by itself. One that was killed may have none.
func (p *Pod) awaitStart(id string) {
	timeout := time.After(15 * time.Second)
	for l := p.life(id); l.began.IsZero() && !l.doomed; {
		select {
		case n := <-p.notices:
			p.hear(n)
		case <-timeout:
			return
		}
	}
}

func (p *Pod) hear(n notice) {
	l := p.life(n.id)
	if n.verb == "start" {
		_, sandboxed := p.truth().sandbox()
		l.start, l.doomed = n.start, l.doomed || !sandboxed || n.content == "crash" || p.Needs > 0
		before := p.newest[n.container]
		l.began = time.Now()
		p.newest[n.container], l.planned = l, before != nil && before.told && !before.doomed
	} else if !l.told {
		l.told = true
		p.judgeStop(n, l)
	}
	if !l.doomed {
		p.progressed = time.Now()
	}
}

type truth struct{ node.Truth }

func (p *Pod) truth() truth { return truth{p.world.node.Truth(p.Latest.UID)} }

func (t truth) container(i int) (node.Process, bool) { return t.find(nameOf(i)) }
func (t truth) sandbox() (node.Process, bool)        { return t.find("") }

func (t truth) find(name string) (node.Process, bool) {
	i := slices.IndexFunc(t.Processes, func(p node.Process) bool { return p.Env["CONTAINER"] == name })
	if i < 0 {
		return node.Process{}, false
	}
	return t.Processes[i], true
}

func (t truth) String() string {
	text := fmt.Sprintf("pod cgroup %dm %dMi", t.Limits.CPU, t.Limits.Memory)
	for _, p := range t.Processes {
		if name := p.Env["CONTAINER"]; name != "" {
			text += fmt.Sprintf(" | %s %.6s %s label=%s %dm %dMi", name, p.ID, p.Content, p.Env["LABEL"], p.Limits.CPU, p.Limits.Memory)
		}
	}
	return text
}
