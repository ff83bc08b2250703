//go:build linux

package churn

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/oracle"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the random choices")
	pods     = flag.Int("pods", 16, "how many pods are updated at once")
	duration = flag.Duration("duration", time.Minute, "how long new targets are set; the last ones are then seen to their end")
)

func TestNoAnswerIsWrongUnderChurn(t *testing.T) {
	world := oracle.NewWorld(t)
	if !world.HasResize(t) {
		t.Skip("the server has no pods/resize")
	}
	// A run may last longer than the rig's own context.
	world.Ctx = context.Background()
	// The time counts from when the first pods are all up, which on a busy machine takes a while.
	var starting sync.WaitGroup
	starting.Add(*pods)
	began := sync.OnceValue(func() time.Time {
		starting.Wait()
		return time.Now()
	})
	end := func() time.Time { return began().Add(*duration) }

	// The pods mostly wait, so they all run at once, however few cores there are.
	var slots sync.WaitGroup
	defer func() {
		slots.Wait()
		t.Logf("seed %d, %d pods, Kubernetes %s, %.0f s:\n%s", *seed, *pods, world.Version, time.Since(began()).Seconds(), world.Report())
		assert.Positive(t, world.Count(oracle.Judged))
	}()
	for slot := range *pods {
		slots.Add(1)
		go func() {
			defer slots.Done()
			started := sync.OnceFunc(starting.Done)
			for n := 0; n == 0 || time.Now().Before(end()); n++ {
				name := fmt.Sprintf("pod-%d-%d", slot, n)
				t.Run(name, func(t *testing.T) {
					d := newDriver(t, world, name, rand.New(rand.NewPCG(*seed, uint64(slot+1)<<32|uint64(n))))
					started()
					d.live(end())
				})
				started()
				// A pod that fails at once must not make a busy loop.
				time.Sleep(time.Second)
			}
		}()
	}
	disturbKubelet(t, world, rand.New(rand.NewPCG(*seed, 0)), end())
}

// disturbKubelet pauses and restarts the kubelet by turns. A pause stays below the 40 seconds
// after which the node would count as lost.
func disturbKubelet(t *testing.T, world *oracle.World, random *rand.Rand, end time.Time) {
	for turn := 0; ; turn++ {
		calm := min(between(random, 35, 65), *duration/3)
		if time.Until(end) < calm {
			return
		}
		if time.Sleep(calm); turn%2 == 1 {
			world.RestartKubelet(t)
			continue
		}
		resume := world.PauseKubelet(t)
		time.Sleep(min(pick(random, 3*time.Second, 8*time.Second, 20*time.Second), *duration/6))
		resume()
	}
}

// live sets one target after another, until the time is up or the pod is spent. The kubelet's
// back-off doubles with each return to an image or a size, so an old pod would mostly wait.
func (d *driver) live(end time.Time) {
	for !d.Faulted() {
		d.aim()
		last := func() bool { return time.Now().After(end) || len(d.past) >= 16 || d.BackOff >= 20*time.Second }
		if d.chance(12) {
			d.Run(d.moment(), d.Ended)
			d.injure()
		}
		if !last() && d.chance(25) && !d.Run(d.moment(), d.Ended) {
			continue
		}
		if !last() && d.Broken() && !d.Run(between(d.random, 4, 16), d.Ended) {
			continue
		}
		switch phase := d.Finish(); {
		case phase != inplace.Done && phase != inplace.Stalled, d.Status.Reason == inplace.ReasonLimitInDoubt:
			return
		case last():
			if !d.Broken() && d.Serve() {
				d.Run(3*time.Second, nil)
			}
			return
		}
		// Most of the pauses are long enough to see whether the process stays.
		d.Run(time.Duration(pick(d.random, 0, 1, 2, 2, 3, 6))*time.Second, nil)
		if !d.Broken() && d.chance(8) {
			d.injure()
			d.Run(between(d.random, 0, 3), nil)
		}
	}
}
